name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/ci.yml

  package:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          # The upgrade test builds the previous release from the history.
          fetch-depth: 0
      - name: Take this version's part of the changelog
        run: |
          version=${GITHUB_REF_NAME#v}
          grep -qxF "version = \"$version\"" Cargo.toml
          awk -v heading="## $version" '/^## / {on = $0 == heading; next} on' CHANGELOG.md |
            sed "s|](docs/|]($GITHUB_SERVER_URL/$GITHUB_REPOSITORY/blob/$GITHUB_REF_NAME/docs/|g" >"$RUNNER_TEMP/notes.md"
          test -s "$RUNNER_TEMP/notes.md"
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: ${{ runner.temp }}/micromamba/micromamba
      - name: Put micromamba on PATH, and let the guests use KVM
        run: |
          echo "$RUNNER_TEMP/micromamba" >>"$GITHUB_PATH"
          if [ -e /dev/kvm ]; then sudo chmod a+rw /dev/kvm; fi
      - run: rustup target add aarch64-unknown-linux-gnu
      - run: scripts/package -o "$RUNNER_TEMP/packages"
      - run: tests/system/packages "$RUNNER_TEMP/packages"
      - uses: actions/upload-artifact@v4
        with:
          name: release
          path: |
            ${{ runner.temp }}/packages
            ${{ runner.temp }}/notes.md

  publish:
    needs: [test, package]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: release
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --notes-file notes.md packages/*
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
