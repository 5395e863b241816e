# Publishes the reference site. In the repository's settings, set Pages to deploy from GitHub Actions.
# The folder publish/ may hold your own reports (*.json) and one catalog (*.yaml).
name: Pages

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: pages
  cancel-in-progress: false

jobs:
  build:
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pages: read
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - id: pages
        uses: actions/configure-pages@v6
      - run: python -m pip install ".[site]"
      - name: Build
        run: |
          shopt -s nullglob nocaseglob
          catalogs=(publish/*.yaml publish/*.yml)
          reports=(publish/*.json)
          if ((${#catalogs[@]} > 1)); then
            echo "publish/ may hold one catalog, and has ${catalogs[*]}" >&2
            exit 1
          fi
          floatproof build "${catalogs[@]/#/--catalog=}" "${reports[@]/#/--report=}"
        env:
          FLOATPROOF_GIT_URL: ${{ github.server_url }}/${{ github.repository }}
          FLOATPROOF_SITE_URL: ${{ steps.pages.outputs.base_url }}
      - uses: actions/upload-pages-artifact@v5
        with:
          path: build/site

  deploy:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - id: deployment
        uses: actions/deploy-pages@v5
