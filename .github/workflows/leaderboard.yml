name: leaderboard

on:
  pull_request:
    paths: ["submissions/**"]
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  rescore:
    runs-on: ubuntu-latest
    steps:
      # The code and settings come from main, so a pull request cannot change how it is scored.
      - uses: actions/checkout@v4
        with: {ref: main, path: trusted, persist-credentials: false}
      - uses: actions/checkout@v4
        with: {path: proposed, sparse-checkout: submissions, persist-credentials: false}
      - uses: actions/setup-python@v5
        with: {python-version: "3.11", cache: pip, cache-dependency-path: trusted/pyproject.toml}
      - run: pip install ./trusted
      - run: cp --remove-destination trusted/submissions/leaderboard.yaml proposed/submissions/leaderboard.yaml
      - run: halluc leaderboard proposed/submissions --out site
      - uses: actions/upload-pages-artifact@v3
        with: {path: site}

  publish:
    if: github.event_name == 'push'
    needs: rescore
    runs-on: ubuntu-latest
    concurrency: pages
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - id: deployment
        uses: actions/deploy-pages@v4
