import tomllib
from pathlib import Path

from apart import run_apart
from test_synthesis import llm  # noqa: F401


def test_each_missing_extra_gives_its_install_command(tmp_path, llm):  # noqa: F811
    needs = {
        "page": ("gradio", ["serve"]),
        "llm": ("openai", ["prompts", "-o", "p.jsonl", "--llm", llm.url]),
        "probe": ("sklearn", ["probe", "-o", "out"]),
        "ray": ("ray", ["rollouts", "--prompts", "p.txt", "-o", "out", "--ray", "local"]),
    }
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    assert needs.keys() == project["optional-dependencies"].keys() - {"test", "dev"}
    (tmp_path / "p.txt").write_text("rain")
    modules, commands = zip(*needs.values(), strict=True)
    results = run_apart(tmp_path, f"sys.modules.update(dict.fromkeys({modules}))", commands)
    for extra, (status, err, _) in zip(needs, results, strict=True):
        assert (status, err.count("\n"), f"pip install 'plancritic[{extra}]'" in err) == (2, 1, True), err
    assert [path.name for path in tmp_path.iterdir()] == ["p.txt"]
