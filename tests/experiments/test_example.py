import pytest

from experiments import example


@pytest.mark.slow
def test_the_example_tells_the_mixture_from_sixes(tmp_path, capsys):
    example.main(tmp_path / "mnist.png")
    null, mixture, _ = capsys.readouterr().out.splitlines()
    assert null.endswith("no difference found")
    assert mixture.endswith("they differ")
    assert (tmp_path / "mnist.png").exists()
