#!/bin/sh
# Installs a wheel with no compiler, in new environments outside the checkout. Runs the tutorial on
# the first Python, and smoke.py on each of the others.
# Usage: try_wheel.sh UV WHEEL PYTHON OLDEST_PYTHON NEWEST_PYTHON
set -eu
unset PYTHONPATH
uv=$1 wheel=$2 python=$3 oldest_python=$4 newest_python=$5
checkout=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# Usage: install_afresh PYTHON REQUIREMENT...
install_afresh() {
  "$uv" venv --quiet --clear --python "$1" clean
  shift
  "$uv" pip install --quiet --system-certs --only-binary :all: --python clean "$@"
}

install_afresh "$oldest_python" "$wheel" 'numpy<2'
clean/bin/python "$checkout/tests/install/smoke.py"

if grep -rlF "$checkout" clean/lib/*/site-packages/tfxio_lite; then
  echo "The wheel must name no folder of the machine that built it"
  exit 1
fi

install_afresh "$newest_python" "$wheel"
clean/bin/python "$checkout/tests/install/smoke.py"

install_afresh "$python" "${wheel}[tensorflow]"
awk '/^```/ { is_python = ($0 == "```python"); next } is_python' "$checkout/docs/tutorial.md" > tutorial.py
test -s tutorial.py
clean/bin/python tutorial.py
