"""Graph formats that are not tables: a few are rewritten as one, and the others are named."""

import re

from tsallis_sparse.data.readers.grid import Table

_BY_START = {
    r"<\?xml|<graphml|<gexf": "GraphML or other XML",
    r'graph\s*\[|Creator "': "GML",
    r"\*([Vv]ertices|[Nn]etwork) ": "Pajek",
    r"(strict )?(di)?graph [^{\n]*\{": "Graphviz",
    r'(\[\s*)?\{\s*"': "JSON",
}
_BY_NAME = {
    "parquet|feather|rds": "a binary table; save it as CSV",
    "xls[xmb]?|ods": "a workbook; save each sheet as 'CSV UTF-8'",
    "npy|mat|h5|pth?|pkl|g?pickle": "a file of arrays; save edge_index, x and y with numpy.savez",
    "zip|tar|tgz|bz2|xz|7z|zst|npz(?=.gz)": "an archive; unpack it, and name the files in it",
}
_ATTRIBUTES = re.compile(r"(?<=[ ,;\t])\{(?:'.*)?\}$", re.MULTILINE)
_WEIGHT = re.compile(r"'weight': (?:np\.\w+\()?([^,})]+)")


def refuse_other_formats(name: str) -> None:
    for suffix, kind in _BY_NAME.items():
        if found := re.search(rf"\.({suffix})(\.gz)?$", name, re.IGNORECASE):
            raise ValueError(f"cannot read .{found[1]}, which is {kind}")


def as_rows(text: str, table: Table) -> str:
    """Matrix Market, SIF, and NetworkX's edge and adjacency lists, with an edge on each line."""
    for start, kind in _BY_START.items():
        if re.match(start, text):
            example = "networkx.to_pandas_edgelist(graph).to_csv('edges.csv')"
            raise ValueError(f"this is {kind}, not a table; save it as one, as {example} does")
    suffixes = table.path.name.lower().split(".")[1:]
    if re.match(r"%+MatrixMarket", text):
        if "coordinate" not in text[:50]:
            raise ValueError("this is a dense Matrix Market file; save it from a sparse matrix")
        table.notes.append("Matrix Market's line of sizes skipped")
        return re.sub(r"(?m)^ *\d.*", "", re.sub(r"(?m)^%.*", "", text), count=1)
    if "sif" in suffixes or "adjlist" in suffixes:
        lines = text.split("\n")
        if "sif" in suffixes:  # The second cell is the edges' type.
            first, separators, unused = 2, "\t", ", types unused"
        else:
            first, separators, unused = 1, "\t,", ""
            lines = [line for line in lines if not line.startswith("#")]
        table.notes.append(f"a node and its neighbours a line{unused}")
        separator = next((s for s in separators if any(s in line for line in lines)), None)
        rows = (line.split(separator) for line in lines)
        pairs = (f"{row[0]}\t{end}\n" for row in rows for end in row[first:] if end.strip())
        return "source\ttarget\n" + "".join(pairs)
    if _ATTRIBUTES.search(text[:10_000].partition("\n")[0]):
        if others := sorted(set(re.findall(r"[{ ]'(\w+)': ", text)) - {"weight"}):
            table.notes.append(f"the attributes {', '.join(others[:8])} unused")
        return _ATTRIBUTES.sub(lambda cell: w[1] if (w := _WEIGHT.search(cell[0])) else "1", text)
    return text
