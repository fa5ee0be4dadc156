"""Write payments.csv: simulated daily counts from a fraud model. No row is real.

From 1 March more payments come through the app, where the model was always weaker. From 18 March
it also misses far more of the fraud on the web.
"""

from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl

rng, rows = np.random.default_rng(0), []
for day in (date(2024, 1, 1) + timedelta(days) for days in range(91)):
    app = 0.2 if day < date(2024, 3, 1) else 0.35
    web = 0.9 if day < date(2024, 3, 18) else 0.55
    for channel, share, recall in [("app", app, 0.75), ("shop", 0.6 - app, 0.9), ("web", 0.4, web)]:
        payments = rng.poisson(12_000 * share)
        frauds = rng.binomial(payments, 0.03)
        caught = rng.binomial(frauds, recall + rng.normal(0, 0.015))
        alarms = rng.binomial(payments - frauds, 0.005)
        cells = [(0, 0, payments - frauds - alarms), (0, 1, alarms), (1, 0, frauds - caught)]
        rows += [(day, channel, *cell) for cell in [*cells, (1, 1, caught)]]
table = pl.DataFrame(rows, ["day", "channel", "fraud", "flagged", "n"], orient="row")
table.write_csv(Path(__file__).with_name("payments.csv"))
