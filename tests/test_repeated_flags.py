"""No demand on the command line is passed over in silence."""

import pytest

from outward.tools.cli import main


@pytest.mark.parametrize("flag", ["--spec", "--system", "--data"])
def test_a_second_file_does_not_replace_the_first(flag, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["a.json", flag, "mine", flag, "other"])
    assert f"{flag}: give it once" in capsys.readouterr().err
