name: conformance
on: [push, pull_request]
permissions:
  contents: read
jobs:
  floatproof:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      # Set the variable FLOATPROOF_URL to the git URL of Floatproof, with @ and a commit to pin it.
      - run: pip install "git+$FLOATPROOF_URL"
        env:
          FLOATPROOF_URL: ${{ vars.FLOATPROOF_URL }}
      - run: >-
          floatproof check profile.yaml --baseline baseline.json
          --json report.json --junit junit.xml --markdown "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: floatproof
          path: |
            report.json
            junit.xml
