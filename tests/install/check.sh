#!/bin/sh
# Installs the last commit from its wheel, its sdist and its git URL, each into a clean environment.
set -eu
python=$1
checkout=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

git clone --quiet "$checkout" source
"$python" -m venv builder
builder/bin/pip install --quiet build
builder/bin/python -m build --outdir dist source > build.log 2>&1 || { cat build.log; exit 1; }

for package in dist/*.whl dist/*.tar.gz "git+file://$checkout"; do
  echo "$package"
  "$python" -m venv --clear clean
  clean/bin/pip install --quiet --no-cache-dir "$package"
  clean/bin/python "$checkout/tests/install/smoke.py"
done
