# Source this from the top of a clone to enter .venv, which is set up if need be:  . .ci/venv.sh
# The install is editable and has all that the tests need. Changed C or Cython rebuilds on import.
# shellcheck shell=sh disable=SC1091

if cmp -s pyproject.toml .venv/installed.toml; then
    . .venv/bin/activate
else
    echo "Setting up .venv, which takes a minute or two." >&2
    python3 -m venv .venv &&
        . .venv/bin/activate &&
        python -c 'import sys, tomllib
print(*tomllib.load(sys.stdin.buffer)["build-system"]["requires"], "ninja", sep="\n")
' <pyproject.toml >.venv/build-requirements.txt &&
        pip install --quiet --no-compile --requirement .venv/build-requirements.txt &&
        pip install --quiet --no-compile --no-build-isolation \
            --config-settings build-dir=.venv/build --editable ".[test]" &&
        cp pyproject.toml .venv/installed.toml
fi
