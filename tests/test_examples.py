"""The programs in examples/, run as a user runs them."""

import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


def run(name, *arguments):
    command = [sys.executable, EXAMPLES / name, *arguments]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.slow
def test_quickstart_reads_batches_and_its_loss_falls():
    output = run("quickstart.py")
    assert output.count("RecordBatch of 2048 rows") == 2
    assert "The loss fell" in output


@pytest.mark.slow
def test_taxi_model_learns_from_tfrecords_and_from_parquet(data_dir):
    output = run("train_taxi.py", data_dir / "tfx_taxi")
    assert "Split-train: the loss fell" in output
    assert "data.parquet: the loss fell" in output


@pytest.mark.slow
def test_model_learns_from_images_augmented_on_the_fly(tmp_path):
    pytest.importorskip("torch")
    (tmp_path / "tensorflow.py").write_text("raise ImportError('it must train without')")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(tmp_path))
        assert "The accuracy reached" in run("augment_images.py", tmp_path / "batch.png")
    assert (tmp_path / "batch.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_policy_learns_from_robot_episodes_and_resumes_on_more_ranks(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    (tmp_path / "tensorflow.py").write_text("raise ImportError('it must train without')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    assert "The loss fell" in run("train_robot.py")


def test_jax_model_learns_from_ragged_parquet_and_compiles_once():
    pytest.importorskip("jax")
    assert "compilations: 1" in run("train_jax.py")


@pytest.mark.slow
@pytest.mark.parametrize("framework", ["torch", "keras"])
def test_click_model_learns_from_raw_files_and_is_served(framework):
    pytest.importorskip(framework)
    assert "The chance of a click" in run("train_clicks.py", framework)
