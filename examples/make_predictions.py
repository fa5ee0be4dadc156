"""Write predictions.csv: two models' out-of-fold predictions on real data.

The data is the Breast Cancer Wisconsin (Diagnostic) set by W. Wolberg, O. Mangasarian, N. Street
and W. Street (UCI Machine Learning Repository, CC BY 4.0), as bundled with scikit-learn.
`diagnosis` is theirs. The other labels and the scores are model-labelled.
"""

from pathlib import Path

import numpy as np
import polars as pl
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict

data = load_breast_cancer()
malignant = data.target == 0
radius, texture = data.data[:, 0], data.data[:, 1]
folds = StratifiedKFold(5, shuffle=True, random_state=0)

# The logistic baseline sees only radius and texture, so that the two models differ.
models = {
    "logistic": (LogisticRegression(), data.data[:, :2]),
    "forest": (RandomForestClassifier(200, random_state=0), data.data),
}
columns = {"diagnosis": np.where(malignant, "malignant", "benign")}
for name, (model, features) in models.items():
    scores = cross_val_predict(model, features, malignant, cv=folds, method="predict_proba")
    score = scores[:, 1].round(4)
    columns |= {name: np.where(score >= 0.5, "malignant", "benign"), f"{name}_score": score}
columns |= {
    "size": np.select([radius < 12.5, radius < 15], ["small", "medium"], "large"),
    "texture": np.where(texture < np.median(texture), "even", "uneven"),
    "radius": radius,
}
pl.DataFrame(columns).write_csv(Path(__file__).with_name("predictions.csv"))
