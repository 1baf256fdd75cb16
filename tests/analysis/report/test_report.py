import base64
import itertools
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
import yaml

from qsweep.analysis.results import load
from qsweep.sweeps.runner import run_in_process
from qsweep.sweeps.spec.schema import load_spec


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.addresses, self.figures, self.parts, self.spec = set(), [], {}, [], None
        self.feed(path.read_text())
        self.text = re.sub(r"\s+", " ", " ".join(self.parts))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        attributes = dict(attributes)
        self.addresses += [attributes[name] for name in ("src", "href") if name in attributes]
        if tag == "img":
            svg = ElementTree.fromstring(base64.b64decode(attributes["src"].partition(",")[2]))
            self.figures[attributes["alt"]] = " ".join(svg.itertext())

    def handle_data(self, data):
        self.parts.append(data)
        if self.lasttag == "pre" and data.strip():
            self.spec = yaml.safe_load(data)


def test_the_report_of_a_real_sweep(tmp_path, command):
    spec = load_spec(
        {
            "base": {
                "recipe": "paper",
                "model": "DQN-PCA",
                "updates": 120,
                "layers": 8,
                "batch_size": 8,
                "pca_states": 100,
            },
            "space": {"lr": [0.0001, 0.001, 0.01], "n_step": [1, 3]},
            "seeds": 2,
            "confirm": {"top": 2, "seeds": 2},
        }
    )
    run_in_process(spec, str(tmp_path / "real"), quiet=True)
    assert command("report", tmp_path / "real", "--out", tmp_path / "new/r.html", "--figures", "pdf").code == 0
    page, best = Page(tmp_path / "new/r.html"), load(tmp_path / "real").table().iloc[0]

    answer = page.text[page.text.index("Repeat it") : page.text.index("Each row is a configuration")]
    assert answer.index(f"{best.confirmed:.2f}") < answer.index(f"Tuning score {best['mean']:.2f}")
    assert f"Best setting lr {best.lr} n_step {best.n_step}" in answer
    assert all(address.startswith(("#", "data:")) for address in page.addresses)
    assert "Sample Q" in page.figures["Learning curves on CartPole-v0"]
    assert "Rebuilt from" in page.figures["The PCA basis on CartPole-v0"]
    assert load_spec(page.spec).model_dump() == spec.model_dump()
    assert str(tmp_path) not in page.text
    files = list((tmp_path / "new/r-figures").iterdir())
    assert len(files) == len(page.figures) == 6
    assert all(file.read_bytes().startswith(b"%PDF") for file in files)


def test_a_sweep_in_steps_is_reported_in_steps_with_what_made_it(tmp_path):
    base = {"recipe": "modern", "env": "CartPole-v1", "steps": 900}
    spec = {"base": base, "space": {"lr": [0.001, 0.002, 0.003, 0.004]}, "seeds": 2, "scheduler": {"grace": 300}}
    run_in_process(load_spec(spec), str(tmp_path / "steps"), quiet=True)
    results = load(tmp_path / "steps")
    page = Page(results.report(tmp_path / "r.html"))
    story, _, repeat = page.text.partition("Save this as")
    assert "update" not in story + " ".join(page.figures.values())
    assert "steps" in page.figures["Learning curves on CartPole-v1"]
    assert "compared after 300 steps" in story
    assert "pruned at 300" in story
    assert f"learner revision {results.study().runs[0].provenance['revision']} " in repeat
    assert f"numpy {np.__version__}" in repeat


def test_runs_that_only_report_scores(sweep, tmp_path):
    writer, rng = sweep(objective={"measure": "evaluation"}), np.random.default_rng(0)
    for alpha, seed in itertools.product((0.1, 0.5, 0.9), range(3)):
        settings = {"trainer": "mine:train", "model": None, "params.alpha": alpha}
        writer.run(settings, [], seed, tests=np.linspace(0, 100 * alpha, 5) + rng.normal())
    page = Page(load(writer.path).report(tmp_path / "r.html"))
    assert "params.alpha explains 100%" in page.text
    assert "Reported score" in page.figures["Learning curves on CartPole-v0"]
    assert "params.alpha=0.5" in page.figures["A small curve for each setting on CartPole-v0"]
    assert not any(words in page.text for words in ("Learned at all", "rolling mean", "Sprague's Table"))


def test_a_finalist_that_fails_on_fresh_seeds_is_mentioned_in_the_answer(sweep, tmp_path):
    writer = sweep()
    writer.seeds({"lr": 0.1}, [8, 9])
    writer.seeds({"lr": 0.1}, [0], first=10_000, status="failed")
    text = Page(load(writer.path).report(tmp_path / "r.html")).text
    assert "there is no winner. 1 finalist diverged, failed" in text
    writer.seeds({"lr": 0.2}, [2, 1])
    text = Page(load(writer.path).report(tmp_path / "r.html")).text
    assert "Best setting lr 0.2" in text
    assert "No configuration was confirmed" in text


def test_names_stay_text_in_the_page_its_figures_and_their_file_names(sweep, tmp_path):
    names = ["<script>1</script>", "$\\bad{$", "_a|b 5%"]
    writer = sweep(base={"note": "</pre><script>"})
    for place, name in enumerate(names):
        writer.seeds({"env": '../"><script>$\\x$', "<b>": name}, [place, place + 1], error="<script>")
    writer.seeds({"env": '../"><script>$\\x$', "<b>": names[0]}, [0], first=2, status="failed", error="<script>")
    page = Page(load(writer.path).report(tmp_path / "out/r.html", "png"))
    assert "script" not in page.tags
    curves = next(text for name, text in page.figures.items() if name.startswith("Learning curves"))
    assert all(name in page.text and name in curves for name in names)
    assert [file.parent.name for file in tmp_path.rglob("*.png")] == ["r-figures"] * len(page.figures)


def test_spragues_table_and_figure(sweep, tmp_path):
    writer, rng = sweep(objective={"measure": "best-evaluation"}), np.random.default_rng(0)
    for lr, top in {0.1: 150, 0.2: 2, 0.3: 2}.items():
        writer.run({"env": "ALE/Breakout-v5", "lr": lr}, rng.normal(2, 1, 500), tests=np.linspace(2, top, 10))
    page = Page(load(writer.path).report(tmp_path / "r.html"))
    assert "ALE/Breakout-v5 150.00 162 168 lr=0.1" in page.text
    assert "1 of 3 settings rose clearly" in page.text
    assert "luck cannot be told from merit" in page.text
    assert "lr=0.3" in page.figures["A small curve for each setting on ALE/Breakout-v5"]


def test_a_running_pruned_sweep(sweep, tmp_path):
    writer = sweep()
    writer.seeds({"lr": 0.1}, [5, 6], status="running", updates=500)
    writer.seeds({"lr": 0.2}, [1, 2], status="pruned", updates=100)
    writer.run({"lr": 0.3}, [], status="diverged", updates=5)
    writer.run({"env": "Acrobot-v1", "lr": 0.1}, [], status="pending", updates=0)
    text = Page(load(writer.path).report(tmp_path / "r.html")).text
    for said in (
        "no configuration has finished",
        "No score yet",
        "ASHA cut 1 of 3",
        "No setting has finished on every",
    ):
        assert said in text


@pytest.mark.parametrize(
    ("options", "message"), [("--out r.pdf", "--figures"), ("--figures gif", "png, pdf"), ("", "no run")]
)
def test_what_cannot_be_written_is_refused(sweep, command, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    result = command("report", sweep().path, *options.split())
    assert result.code == 2
    assert message in result.err
    assert [file.name for file in tmp_path.iterdir()] == ["sweep"]


def test_a_report_replaces_its_own_files_and_no_others(sweep, command, tmp_path):
    writer, out = sweep(), tmp_path / "r.html"
    writer.seeds({}, [1, 2])
    arguments = "report", writer.path, "--out", out, "--figures", "png"
    assert (command(*arguments).code, command(*arguments).code) == (0, 0)
    [figure] = (tmp_path / "r-figures").iterdir()
    for mine, other in ((out, figure), (figure, out)):
        mine.write_text("mine")
        other.unlink()
        result = command(*arguments)
        assert (result.code, mine.read_text(), other.exists()) == (2, "mine", False)
        assert f"{mine} exists" in result.err
