"""Print CPU seconds and the best log-likelihood: table.csv classes starts seed.

StepMix has standard errors only by a bootstrap, which is not charged.
"""

import sys
import time

import pandas as pd
from stepmix import StepMix

rows, (classes, starts, seed) = pd.read_csv(sys.argv[1]), map(int, sys.argv[2:])
for count in (1, starts):
    start_time = time.process_time()
    model = StepMix(classes, measurement="binary", n_init=count, random_state=seed, progress_bar=0)
    model.fit(rows)
print(time.process_time() - start_time, model.score(rows) * len(rows))
