"""Every engine on the stand-in device, which has a process of its own."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pandas as pd
import pytest
from stand_in import cases

QUICK = ("svi", "paper")
BUDGETS = {
    "Fitting scores": (570, 0),
    "Fitting the labels alone": (530, 0),
    "Fitting scores from inputs": (670, 0),
    "Sampling": (3900, 16),
    "Sampling by NUTS": (6600, 45),
    "Training the encoder": (900, 4),
    "Training model": (210, 2),
    "Encoding walks": (100, 1),
    "Kernel": (330, 14),
    "SVI": (350, 0),
    "Labels alone": (560, 1),
    "Sampling by HMC": (4500, 3),
    "EP": (6000, 60),
}
"""The most launches and waits in one step of the stages whose names start so."""
OWN_BUDGETS = {
    "svi-in-batches": {"Fitting scores": (800, 0)},  # Its rows change, so it is not replayed.
    "autoguide": {"Fitting scores": (1250, 0)},
    "chains": {"Fitting scores": (780, 2)},  # Hurried, it looks at the loss every other step.
    "chains-of-a-study": dict.fromkeys(("Fitting the labels alone", "Fitting scores from inputs"), (1600, 3))
    | {"Sampling": (6200, 30)},
    "paper-end-to-end": {"Training model": (520, 6)},
}


@pytest.fixture(scope="module")
def apart():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        yield lambda function, *arguments: process.submit(function, *arguments).result()


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("there + torch.ones(2)", "same device"),
        ("torch.cat([there, torch.ones(2)])", "same device"),
        ("torch.ones(2)[there.long()]", "same device"),
        ("torch.ones(()).add_(there[0])", "same device"),
        ("there.numpy()", "convert"),
        ("there.normal_(generator=torch.Generator())", "generator"),
        ("there.long() @ there.long()", "CUDA has no"),
        (
            "torch.sparse_csr_tensor((2 * there.cumsum(0) - 2).long(), 0 * there.long(), there, (1, 2))",
            "distinct",
        ),
    ],
)
def test_the_stand_in_refuses_what_cuda_does(apart, code, error):
    with pytest.raises((RuntimeError, TypeError), match=error):
        apart(cases.cost_of, code)


@pytest.mark.parametrize(
    ("code", "cost"),
    [
        ("there.view(2, 1).T", (0, 0)),
        ("(there * torch.tensor(2.0)).sum()", (2, 0)),
        ("there.sum().item()", (1, 1)),
        ("there[there > 0]", (2, 1)),
        ("there.cpu()", (1, 1)),
        ("torch.ones(2).to(there.device)", (1, 1)),
    ],
)
def test_the_stand_in_counts_launches_and_waits(apart, code, cost):
    assert apart(cases.cost_of, code) == cost


@pytest.mark.parametrize(
    "case", [name if name in QUICK else pytest.param(name, marks=pytest.mark.slow) for name in cases.CASES]
)
def test_the_stand_in_gives_the_cpus_results_within_its_budget(apart, case, tmp_path):
    tables, costs, launches = apart(cases.on_stand_in, case, tmp_path)
    for name, expected in cases.results(case, "cpu", tmp_path).items():
        pd.testing.assert_frame_equal(tables[name], expected, atol=1e-5, obj=name)
    assert launches > 100 or case == "classes"  # Without inputs, classes are fitted on the CPU.
    budgets = BUDGETS | OWN_BUDGETS.get(case, {})
    for stage, cost in costs.iterrows():
        start = max((start for start in budgets if stage.startswith(start)), key=len, default=None)
        assert (cost <= list(budgets.get(start, (0, 0)))).all(), f"{stage}: {cost.to_dict()}"


@pytest.mark.parametrize("case", ["chains", pytest.param("chains-of-a-study", marks=pytest.mark.slow)])
def test_a_sweep_waits_for_the_host_only_to_hand_over_its_draw(apart, case, tmp_path):
    assert apart(cases.waits_of_a_sweep, case, tmp_path) == 1
