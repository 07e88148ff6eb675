"""The processor time of a watched kernel and its children, against an unwatched one that runs the same cells.

Run `python benchmarks/watcher_cost.py`. It needs pandas, matplotlib and scikit-learn, and about twelve minutes.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.kernel import Kernel

ROUNDS = 3
GAP = 0.3  # seconds between cells
SETTLING = 4  # seconds in which the watcher brings every row up to date
WATCH = {"nothing": "pass", "%picklewatch": "%picklewatch", "%picklebar": "%picklebar"}
SPENT = "__import__('time').process_time() + sum(__import__('resource').getrusage(-1)[:2])"

HOOKED = """
class Model:
    def __init__(self, n):
        self.weights = [float(n)] * 20

    def __getstate__(self):
        return dict(vars(self))

globals().update({f"model{n}": Model(n) for n in range(30)})
"""

SALES = """
import numpy as np, pandas as pd
rng = np.random.default_rng(0)
---
n = 300_000
sales = pd.DataFrame({
    "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 730, n), unit="D"),
    "shop": rng.choice([f"shop {k}" for k in range(80)], n),
    "item": rng.choice([f"item {k}" for k in range(2000)], n),
    "units": rng.poisson(3, n),
    "price": rng.gamma(2, 8, n).round(2),
})
sales.to_csv("sales.csv", index=False)
---
sales = pd.read_csv("sales.csv", parse_dates=["day"])
sales.head()
---
sales.describe()
---
sales.isna().sum()
---
sales["revenue"] = sales.units * sales.price
sales["month"] = sales.day.dt.to_period("M")
---
by_shop = sales.groupby("shop").revenue.agg(["sum", "mean", "count"]).sort_values("sum")
by_shop.tail()
---
monthly = sales.pivot_table(index="month", columns="shop", values="revenue", aggfunc="sum")
monthly.iloc[:5, :5]
---
def band(price):
    return "cheap" if price < 10 else "middle" if price < 30 else "dear"

sales["band"] = sales.price.map(band).astype("category")
sales.band.value_counts()
---
shops = pd.DataFrame({"shop": by_shop.index, "region": rng.choice(list("NESW"), len(by_shop))})
merged = sales.merge(shops, on="shop")
merged.shape
---
pd.crosstab(merged.region, merged.band, normalize="index")
---
daily = merged.set_index("day").revenue.resample("D").sum()
smooth = daily.rolling(28).mean()
smooth.tail()
---
best = merged.groupby(["region", "item"]).revenue.sum().groupby("region").nlargest(3)
best
---
outliers = merged[merged.revenue > merged.revenue.quantile(0.999)]
len(outliers)
---
monthly.corr().iloc[:6, :6]
"""

PLOTS = """
%matplotlib inline
import matplotlib.pyplot as plt, numpy as np, pandas as pd
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import confusion_matrix, roc_curve
from sklearn.model_selection import train_test_split
---
X, y = make_classification(3000, 12, n_informative=5, random_state=0)
frame = pd.DataFrame(X).add_prefix("x").assign(label=y)
frame.head()
---
fig, axes = plt.subplots(2, 3, figsize=(9, 5))
for ax, column in zip(axes.flat, frame):
    ax.hist(frame[column], bins=30)
    ax.set_title(column)
---
corr = frame.corr()
fig2, ax2 = plt.subplots()
image = ax2.imshow(corr)
bar = fig2.colorbar(image)
---
points = PCA(2).fit_transform(X)
dots = plt.scatter(*points.T, c=y, s=4)
---
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
X_train.shape
---
forest = RandomForestClassifier(40, random_state=0).fit(X_train, y_train)
forest.score(X_test, y_test)
---
confusion_matrix(y_test, forest.predict(X_test))
---
fpr, tpr, _ = roc_curve(y_test, forest.predict_proba(X_test)[:, 1])
fig3, ax3 = plt.subplots()
(line,) = ax3.plot(fpr, tpr)
---
importance = pd.Series(forest.feature_importances_, frame.columns[:-1]).sort_values()
bars = importance.plot.barh()
---
frame.groupby("label").mean()
---
box = frame.boxplot(column=["x0", "x1"], by="label")
"""

# What is run before the clock starts, and what after.
NOTEBOOKS = {
    "30 instances with `__getstate__`, 40 short cells": (HOOKED, [f"x = {n}" for n in range(40)]),
    "The same, each cell changing an instance": (HOOKED, [f"model{n % 30}.step = {n}" for n in range(40)]),
    "pandas, 300,000 rows": ("pass", SALES.split("\n---\n")),
    "matplotlib and scikit-learn": ("pass", PLOTS.split("\n---\n")),
}


def processor_times(watch, setup, cells):
    """Seconds up to the last cell, and up to the moment at which every row is fresh again."""
    with tempfile.TemporaryDirectory() as folder:
        kernel = Kernel(Path(folder))
        try:
            for cell in ("%load_ext pickle_magic", watch, setup):
                kernel.run(cell)
            time.sleep(SETTLING)
            start = kernel.value(SPENT)
            for cell in cells:
                kernel.run(cell)
                time.sleep(GAP)
            during = kernel.value(SPENT)
            time.sleep(SETTLING)
            return during - start, kernel.value(SPENT) - start
        finally:
            kernel.close()


def main(chosen, rounds=ROUNDS):
    print("| Notebook | Unwatched | `%picklewatch` | `%picklebar` |\n|---|---|---|---|")
    for name, (setup, cells) in NOTEBOOKS.items():
        if chosen not in name:
            continue
        runs = [[processor_times(watch, setup, cells) for watch in WATCH.values()] for _ in range(rounds)]
        plain, *watched = (
            [statistics.median(part) for part in zip(*mode, strict=True)] for mode in zip(*runs, strict=True)
        )
        ratios = [
            f"{during / plain[0]:.2f} ({settled / plain[1]:.2f} with the last sweep)" for during, settled in watched
        ]
        print(f"| {name} | {plain[1]:.2f} s | {' | '.join(ratios)} |", flush=True)


if __name__ == "__main__":
    main(" ".join(sys.argv[1:]))
