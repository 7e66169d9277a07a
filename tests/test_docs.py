import re


def test_the_python_page_runs(request, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    page = (request.config.rootpath / "docs/python.md").read_text("utf-8")
    exec("\n".join(re.findall("```python\n(.*?)```", page, re.DOTALL)), {"__name__": "__main__"})
    assert "nan" not in capsys.readouterr().out
    assert len((tmp_path / "runs/own/records.jsonl").read_text().splitlines()) == 12
