# A tag such as v0.2.0 builds, tests and publishes that version. Started by hand, it publishes nothing.
# PyPI must know this file, and the environment `pypi`, as the project's trusted publisher.
name: Release

on:
  push:
    tags: ["v[0-9]*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  sdist:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: Point the README's links at this commit
        # Meson packs only what is committed. This commit is never pushed.
        run: |
          python3 tools/absolute_links.py README.md "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" "$GITHUB_SHA"
          git -c user.name=release -c user.email=release@localhost commit --message="Make links absolute" README.md
      - run: pipx run build --sdist
      - name: Check that the tag names this version
        if: github.event_name == 'push'
        run: ls "dist/ompi_py-${GITHUB_REF_NAME#v}.tar.gz"
      - run: pipx run twine check --strict dist/*
      - uses: actions/upload-artifact@v6
        with:
          name: sdist
          path: dist/*.tar.gz
          if-no-files-found: error

  # pyproject.toml says which wheels there are, and how each is tested under mpiexec.
  wheels:
    needs: sdist
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    steps:
      - uses: actions/download-artifact@v7
        with:
          name: sdist
      - run: pipx run --spec "cibuildwheel==4.*" cibuildwheel --output-dir dist ompi_py-*.tar.gz
      - run: pipx run twine check --strict dist/*
      - uses: actions/upload-artifact@v6
        with:
          name: wheels-${{ matrix.runner }}
          path: dist/*.whl
          if-no-files-found: error

  publish:
    needs: [sdist, wheels]
    if: github.event_name == 'push'
    runs-on: ubuntu-24.04
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          path: dist
          merge-multiple: true
      - uses: pypa/gh-action-pypi-publish@release/v1
