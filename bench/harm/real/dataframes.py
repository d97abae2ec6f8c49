"""Prepares features with pandas, and fits scikit-learn's models here and in joblib's workers."""

import sys

import numpy as np
import pandas as pd
from joblib import parallel_config
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import RobustScaler
from threadpoolctl import threadpool_limits

from bench.harm.idle import idle_then_print

_SALES, _SHOPS, _MEASURES = 250_000, 800, 24


def main() -> None:
    team = int(sys.argv[1])
    threadpool_limits(team)  # OpenBLAS takes no more threads than cores from the environment.
    pick = np.random.default_rng(0)
    sales = pd.DataFrame(pick.normal(size=(_SALES, _MEASURES))).add_prefix("measure_")
    sales["shop"] = pick.integers(_SHOPS, size=_SALES)
    shops = pd.DataFrame({"shop": range(_SHOPS), "region": [f"r{i % 9}" for i in range(_SHOPS)]})
    sales = pd.get_dummies(sales.merge(shops, on="shop"), columns=["region"], dtype=float)
    sales = sales.sort_values("shop", kind="stable", ignore_index=True)
    sales["trend"] = sales["measure_0"].rolling(50, min_periods=1).mean()
    sales["rank"] = sales.groupby("shop")["measure_1"].rank(pct=True)
    target = (sales["measure_2"] * sales["rank"] + sales["trend"]).to_numpy()
    features = sales.drop(columns="shop").to_numpy()

    linear = make_pipeline(RobustScaler(), PCA(12), Ridge())
    with parallel_config("loky", inner_max_num_threads=1):
        scores = cross_validate(linear, features[::2], target[::2], cv=4, n_jobs=2)["test_score"]
    forest = RandomForestRegressor(64, max_depth=5, max_samples=1000, n_jobs=team, random_state=0)
    forest.fit(features, target)
    boosted = HistGradientBoostingRegressor(max_iter=8, random_state=0)
    boosted.fit(features[::5], target[::5])
    components = PCA(4).fit_transform(features)
    idle_then_print(scores, forest.feature_importances_, boosted.predict(features[::5]), components)


if __name__ == "__main__":
    main()
