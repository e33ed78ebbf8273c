"""Write what ``to_arviz`` gives for two small simulated fits, for the other generation of ArviZ to read."""

import sys
from pathlib import Path

import bayesgait as bg

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    simulations = {
        "comparisons": bg.simulate.simulate_comparisons(items=8, pairs=12, answers=4),
        "classes": bg.simulate.simulate_classes(items=30),
    }
    for name, simulation in simulations.items():
        found = bg.fit(simulation.labels).to_arviz(posterior_predictive=True, log_likelihood=True)
        tree = found.to_datatree() if hasattr(found, "to_datatree") else found
        tree.to_netcdf(folder / f"{name}.nc", engine="h5netcdf")
