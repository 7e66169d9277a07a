name: History

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: write
  pages: write
  id-token: write

concurrency: history

jobs:
  history:
    runs-on: ubuntu-24.04 # Fixed, because another compiler would move every count.
    environment:
      name: github-pages
      url: ${{ steps.publish.outputs.page_url }}
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: sudo apt-get update && sudo apt-get install --yes valgrind
      - name: Fetch the results so far
        run: |
          rm -r results/asv
          if git rev-parse --quiet --verify origin/history; then
            git worktree add results/asv history
          else
            git worktree add --orphan -b history results/asv
          fi
      - name: Measure the new commits
        # Runners differ in processor, but a count hardly does, so they share one name.
        run: |
          make env
          .venv/bin/asv machine --yes --machine github
          make history RANGE="HEAD --max-count=50"
      - name: Keep the results
        if: ${{ !cancelled() }}
        working-directory: results/asv
        run: |
          test "$(git branch --show-current)" = history
          git add --all
          git diff --cached --quiet ||
            git -c user.name=history -c user.email=history commit --message "Measure up to $GITHUB_SHA"
          git push origin history
      - if: ${{ !cancelled() }}
        run: cp runs/history-cpu/report.html runs/history-cpu/index.html
      - if: ${{ !cancelled() }}
        uses: actions/upload-pages-artifact@v5
        with:
          path: runs/history-cpu
      - id: publish
        if: ${{ !cancelled() }}
        uses: actions/deploy-pages@v5
