import pytest

import rltoolkit as rl
from rltoolkit.cli import main
from rltoolkit.cli.printing import print_rows
from tests.games.ntt.lines import row, write


@pytest.fixture
def command(capsys):
    def run(*arguments, status=0):
        assert main(list(map(str, arguments))) == status
        return "".join(capsys.readouterr())

    return run


@pytest.mark.filterwarnings("default::rltoolkit.errors.DataWarning")
def test_info_lists_episodes_and_problems(command, cases):
    shown = command("info", cases / "ntt/damaged", cases / "battle")
    for expected in ("ntt_demo_52310_807_0001", "b-17", "part 1", "line 11"):
        assert expected in shown


def test_rows_line_up_with_blanks_for_what_is_unknown(capsys):
    print_rows([{"name": "a", "fps": 30.0, "score": 0.98765}, {"name": "long name", "fps": None}])
    print_rows([{"kills": 12, "return": 1.5}, {"return": float("nan")}, {"return": -10.25}])
    assert [line.rstrip() for line in capsys.readouterr().out.splitlines()] == [
        "     name   fps  score",
        "        a  30.0  0.988",
        "long name",
        "",
        "kills  return",
        "   12    1.50",
        "",
        "       -10.25",
        "",
    ]


def test_a_name_cannot_drive_the_terminal(command, tmp_path):
    assert r"\x1b[2J" in command("info", write(tmp_path, [row(0, race="\x1b[2J")]))


def test_errors_are_one_line(command, tmp_path):
    shown = command("train", tmp_path / "typo", status=2)
    assert shown.startswith("rltoolkit: error: ")
    assert len(shown.splitlines()) == 1


def test_sample(command, tmp_path):
    assert command("sample", "battle").strip().endswith(rl.sample("battle").name)
    command("sample", "battle", "--out", tmp_path / "copy")
    assert len(rl.load(tmp_path / "copy")) == len(rl.load(rl.sample("battle")))


@pytest.mark.slow
def test_train_then_evaluate(command, cases, tmp_path):
    source = cases / "ntt/chunked"
    shown = command("train", source, "--delay", 4, "--epochs", 2, "--out", tmp_path)
    for expected in ("Audit:", "rare_class", "delay 4", "change_accuracy"):
        assert expected in shown
    assert "repeat_last" in command("evaluate", tmp_path, source)
    assert "Mean return" in command(
        "evaluate", tmp_path, "--env", "rltoolkit/Arena-v1", "--episodes", 1
    )
    assert "Cannot make" in command("evaluate", tmp_path, "--env", "Typo-v0", status=2)


def test_convert(command, cases, tmp_path):
    assert "Wrote 1 episode to" in command(
        "convert", cases / "ntt/chunked", "--out", tmp_path / "a"
    )
    command("convert", cases / "battle", "--out", tmp_path / "b", "--to", "parquet")
    assert (len(rl.Dataset.load(tmp_path / "a")), len(rl.load(tmp_path / "b"))) == (199, 2)


@pytest.mark.slow
def test_a_resumed_run_keeps_its_delay(command, cases, tmp_path):
    train = "train", cases / "ntt/chunked", "--out", tmp_path
    command(*train, "--delay", 1, "--epochs", 1)
    shown = command(*train, "--resume", "--epochs", 2)
    assert "delay 1" in shown
    assert "2 epochs" in shown
