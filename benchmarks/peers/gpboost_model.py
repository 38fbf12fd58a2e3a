"""Print the CPU seconds of a second fit with its standard errors, and its coefficients.

Arguments: table.csv, the fixed terms, and the factors as `a` or `a/b`.
"""

import sys
import time

import gpboost
import pandas as pd

rows = pd.read_csv(sys.argv[1]).assign(intercept=1.0)
for _ in range(2):
    start_time = time.process_time()
    model = gpboost.GPModel(
        group_data=rows[sys.argv[3].split("/")],
        likelihood="bernoulli_logit",
        num_parallel_threads=1,
    )
    model.fit(y=rows["y"], X=rows[["intercept", *sys.argv[2].split(" + ")]])
    table = model.get_coef(std_err=True)
print(time.process_time() - start_time, *table.iloc[0], end="")
