"""The notebooks run, support their conclusions, and take a reader's files.

To refresh the committed outputs: ``jupyter execute --inplace notebooks/*.ipynb``.
"""

import ast
import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from bayesgait import simulate
from bayesgait.simulate._write import write_simulation

FOLDER = Path(__file__).parents[1] / "notebooks"
NAMES = sorted(path.stem for path in FOLDER.glob("*.ipynb"))

# What each notebook's text says of its results, in its own variables.
CLAIMS = {
    "1_scores_from_silhouettes": [
        "measures.query('walkers == \"judged\"')['spearman'].min() > 0.95",
        "measures.query('walkers == \"new\"')['spearman'].min() > 0.9",
        "measures.groupby('walkers')['width'].mean().idxmax() == 'new'",
        "measures['covered'].mean() > 0.8",
        "updated['mean'][0] > new['mean'][0] and updated['labels'][0] == 5",
    ],
    "2_checking_annotators": [
        "alike_checks.table().query('check == \"confusion\"')['alarm'].sum() >= 3",
        "not checks.table()['alarm'].any()",
        "list(planted.merge(found)['verdict']) == ['ok'] * 5 + ['random', 'reversed', 'biased', 'narrow']",
        "ranking.index[0] == 'habits' and abs(ranking['elpd_diff']).max() > 10 * ranking['dse'].max()",
        "[best, 'copier'] in copier_checks.table().query('alarm')[['annotator', 'other']].values.tolist()",
        "set(sides.query('factor == 1').groupby('camp planted')['camp'].agg(''.join)) == {'AAAA', 'BBBB'}",
        "'copying' not in camp_checks.summary()",
        "sensitivity['rests_on_it'].tolist() == [False, True]",
    ],
    "3_robust_gp": [
        "measures.loc['EP', 'outliers found'] > 0.7 * planted.sum()",
        "measures.loc['EP', 'false alarms'] <= 2",
        "measures.loc['SVI', 'outliers found'] < measures.loc['EP', 'outliers found']",
        "measures.loc['EP', 'log-loss, new'] < measures.loc['EP, no switches', 'log-loss, new']",
        "np.ptp(measures['accuracy, new']) < 0.03",
        "(items['EP']['label'] == items['SVI']['label']).mean() > 0.97",
        "alike > 0.95 and accuracies['the paper'].min() >= 0.5 > accuracies['default'].min()",
        "(suspects['label'] == suspects['true_class']).all()",
        "(calibration['confidence'] - calibration['accuracy']).is_monotonic_decreasing",
        "abs(calibration.iloc[-1].diff().iloc[-1]) < 0.06",
    ],
    "4_active_learning": [
        "gaps(questions).mean() < gaps(fit.labels.to_frame()).mean()",
        "pair_curves.iloc[-1].idxmax() == class_curves.iloc[-1].idxmax() == 'information'",
        "pair_choices['information']['annotator'].str.startswith('sharp').mean() > 0.5",
        "class_choices['information']['annotator'].isin(['90%', '95%']).mean() > 0.5",
        "class_choices['paper']['annotator'].isin(['25%', '30%']).mean() < 0.15",
    ],
    "5_a_part_of_your_own": [
        "0 < priors['largest shift, in sds'] < 1",
        "0.3 < np.quantile(effect, 0.05) < 0.8 < np.quantile(effect, 0.95)",
        "sways.loc[0.05, 'a'] > 0 > sways.loc[0.95, 'b']",
        "spearman > 0.8",
    ],
    "6_clinical_trial": [
        "effects.loc['gait', 'lower'] < -1.33 < effects.loc['gait', 'upper'] < 0",
        "(effects['upper'] - effects['lower']).idxmax() == 'freezing'",
        "(reliability.correlations['raw'] < reliability.correlations['correlation']).all()",
        "plan.power.groupby('raters')['power'].mean().is_monotonic_increasing",
        "abs(means[False] - 1.67).max() < 0.5 and abs(means[True]).max() < 0.01",
    ],
    "7_poses_and_measures": [
        "list(found.table.query('clear').nlargest(9, 'alone')['measure']) == ['arm_swing', 'step_length']",
        "result.measures.query('measure == \"gain\"').eval('value / se').iloc[0] > 3",
        "measures.filter(regex='variability|asymmetry').max().max() < 0.02",
    ],
    "8_shehata": [
        "gap < 1e-5",
        "measures['log_loss'].is_monotonic_decreasing",
        "set(verdicts['the paper']) == {'ok'} and {'random', 'reversed'} < set(verdicts['default'])",
        "scores['the paper', 'mean'].corr(default['mean'], 'spearman') > 0.95",
    ],
}
# From these headings on, a notebook makes no use of the reader's files.
ALWAYS_SIMULATED = ("## Tastes and camps", "## A race", "## A covariate", "## When the whole crowd")


def read(name):
    return nbformat.read(FOLDER / f"{name}.ipynb", as_version=4)


def code(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def execute(notebook, folder, monkeypatch):
    """Run it in the folder, and leave a copy there with its outputs."""
    monkeypatch.delenv("MPLBACKEND", raising=False)
    try:
        NotebookClient(notebook, timeout=1800, record_timing=False).execute(cwd=folder)
    finally:
        nbformat.write(notebook, folder / "executed.ipynb")


def write_own_files(name, folder):
    """Files under the names that the notebooks suggest, of other shapes than their simulations."""
    if name.startswith("3"):
        study = simulate.simulate_classes(items=40, new_items=0, classes=4, dimensions=5)
        study.labels.to_csv(folder / "classes.csv", index=False)
        study.features.to_csv(folder / "features.csv", index=False)
        return
    options = {"items": 8, "new_items": 3, "annotators": ["careful"] * 4, "grades": 3}
    if name.startswith("6"):
        table = simulate.simulate_ratings(**options | {"items": 40}, attributes=["cadence", "posture"]).labels
        table["attribute"] = table["attribute"].map({"cadence": "gait", "posture": "knee"})
        table["rating"] -= table["rating"].min()
        items = table[["item"]].drop_duplicates()[:32].reset_index(drop=True)
        who = items.index // 4
        items = items.assign(person=who, visit=items.index % 2, arm=who % 2, age=60 + who)
        items.to_csv(folder / "items.csv", index=False)
        first = table["item"].isin(items["item"])
        table[first].to_csv(folder / "ratings.csv", index=False)
        table[~first].to_csv(folder / "ratings_year2.csv", index=False)
        return
    if name.startswith("7"):
        study = simulate.simulate_ratings(**options | {"items": 16}, inputs="poses")
        write_simulation(study, folder, overwrite=False)
        study.labels.drop(columns="attribute").to_csv(folder / "ratings.csv", index=False)
        study.truth.assign(subject=study.truth.index // 2).to_csv(folder / "items.csv", index=False)
        return
    if name.startswith("1"):
        study = simulate.simulate_comparisons(**options, inputs="silhouettes")
        write_simulation(study, folder / "study", overwrite=False)
        (folder / "study" / "silhouettes").rename(folder / "walks")
        (folder / "new_walks").mkdir()
        for item in study.truth.query("split == 'test'")["item"]:
            (folder / "walks" / item).rename(folder / "new_walks" / item)
        table = study.labels.drop(columns="attribute")
    else:
        # Two of the notebooks say that they take ratings too.
        make = simulate.simulate_comparisons if name[0] in "48" else simulate.simulate_ratings
        table = make(**options, attributes=["cadence", "posture"]).labels
    table.to_csv(folder / "comparisons.csv", index=False)


def test_every_notebook_has_claims():
    assert list(CLAIMS) == NAMES


@pytest.mark.parametrize("name", NAMES)
def test_committed_with_small_clean_outputs(name):
    notebook, path = read(name), FOLDER / f"{name}.ipynb"
    nbformat.validate(notebook)
    assert path.stat().st_size < 600_000
    assert [cell.execution_count for cell in code(notebook)] == list(range(1, len(code(notebook)) + 1))
    outputs = [output for cell in code(notebook) for output in cell.outputs]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    for output in outputs:
        assert output.output_type != "error"
        assert output.get("name") != "stderr"
        text = output.get("text") or output.data["text/plain"]
        assert not re.search(r"(^|[\s'\"])/\w+/", text), "an absolute path"
    for cell in notebook.cells:
        for link in re.findall(r"\]\(([^)#]+)", cell.source) if cell.cell_type == "markdown" else ():
            assert (FOLDER / link).exists()


@pytest.mark.parametrize("name", NAMES)
def test_only_public_names_are_used(name):
    source = "\n".join(cell.source for cell in code(read(name)))
    assert not re.findall(r"\._[a-z]\w*|import _\w+", source)
    assert re.findall(r"(?:from|import) bayesgait.*", source) == ["import bayesgait as bg"]


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_runs_and_supports_its_conclusion(name, tmp_path, monkeypatch):
    notebook = read(name)
    notebook.cells += [nbformat.v4.new_code_cell(f"assert {claim}") for claim in CLAIMS[name]]
    execute(notebook, tmp_path, monkeypatch)


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_one_cell_switches_to_the_readers_files(name, tmp_path, monkeypatch):
    notebook = read(name)
    (cell,) = (cell for cell in notebook.cells if "your-data" in cell.metadata.get("tags", ()))
    # The simulation is dropped, so that any other cell which leans on it fails.
    cell.source = "\n".join(re.findall(r"^# (.*)", cell.source, re.MULTILINE))
    assert ast.parse(cell.source).body
    ends = (at for at, cell in enumerate(notebook.cells) if any(h in cell.source for h in ALWAYS_SIMULATED))
    notebook.cells = notebook.cells[: next(ends, None)]
    write_own_files(name, tmp_path)
    execute(notebook, tmp_path, monkeypatch)
