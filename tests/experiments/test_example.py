import pytest

from experiments import example


@pytest.mark.slow
def test_the_example_tells_the_penguins_and_the_digits_apart(tmp_path, capsys):
    example.main(tmp_path)
    verdict, _, _, top, *_, null, mixture, _ = capsys.readouterr().out.splitlines()
    assert verdict.startswith("The samples differ") and top.startswith("bill_length_mm")
    assert null.endswith("no difference found")
    assert mixture.endswith("they differ")
    assert (tmp_path / "mnist.png").exists() and (tmp_path / "penguins.png").exists()
