"""A seeded part of the simulation: intervals cover, and tests keep their level and their power."""

import pytest

from benchmarks.simulation.harness import measure

SETTINGS = [
    ("equal_classes", "100 rows, accuracy 0.97, 5 classes"),
    ("long_tails", "100 Zipf classes, 1000 rows, errors by share"),
    ("few_positives", "10 positives, recall 0.85"),
    ("multilabel", "20 labels, 100 rows"),
    ("weights", "errors weighted × 3, 300 rows"),
    ("weights", "case-control, 1 false positives"),
    ("weights", "checked by prediction, 4 misses"),
    ("equal_models", "4 gains weighted × 30"),
    ("rankings", "10 positives, AUC 0.97, spread 2"),
    ("ratios", "100 rows, recall 0.9, specificity 0.95"),
    ("cuts", "1100 rows, prevalence 0.1, AUC 0.9"),
    ("calibration_fits", "200 rows, prevalence 0.05, log-odds × 2"),
    ("probabilities", "100 rows, prevalence 0.01, calibrated"),
    ("class_scores", "3 Zipf classes, 60 rows"),
    ("equal_scorers", "5 positives, likeness 0.3"),
    ("chosen_thresholds", "1000 rows, precision levelling off at 0.899"),
    ("highest_reference", "50 groups of 100, rate 0.1"),
    ("widest_gaps", "six groups of 30 to 5,000, gap 0"),
    ("widest_gaps", "ten groups of 2,000, gap 0.2"),
    ("equal_groups", "shares (0.8, 0.15, 0.05), against largest"),
    ("cluster_labels", "10 clusters of about 20, correlation 0.3, errors 0.15"),
    ("cluster_labels", "100 clusters of about 20, correlation 0.3, errors 0.03"),
    ("cluster_labels", "100 clusters of about 20, correlation 0, errors 0.15"),
    ("cluster_scores", "30 clusters of 10, correlation 0.5, one class each"),
    ("cluster_tests", "30 clusters of about 20, correlation 0.5"),
    ("cluster_power", "20 clusters of about 25, hard for both models"),
    ("cluster_power", "30 clusters of 4, correlation 0.3, roc_auc"),
    ("cluster_power", "60 clusters of 10, correlation 0.3, groups between them"),
    ("crossed_clusters", "50 items × 10 readers"),
    ("few_positives", "5 positives, recall 0.85"),
    ("long_tails", "20 Zipf classes, 200 rows, errors even"),
    ("equal_models", "few disagreements"),
    ("better_models", "shares (0.9, 0.1), 100 rows"),
    ("better_scorers", "50 positives of 500, AUC 0.93 against 0.96"),
    ("sampled_by_score", "170 rows kept of 6000"),
    ("sampled_by_score", "sampled by class instead"),
    ("chosen_thresholds", "recall of 0.9, 150 positives of 300"),
    ("leaderboards", "30 models 0 apart, accuracy, clusters of 1"),
    ("cluster_tails", "20 Zipf classes, 100 clusters of 10"),
    ("equal_groups", "100 Zipf classes, listed, 100 rows against 2,000"),
    ("equal_groups", "lognormal weights of spread 1.5, against overall"),
    ("equal_models", "2 gains in a stratum weighted × 30"),
    ("rankings", "case-control, 400 rows, negatives weighted × 500"),
    ("leaderboards", "3 models 0 apart, roc_auc, clusters of 1"),
]
# These take a call for each table, so they have fewer. The number is that of the trials.
SLOW = [
    ("searches_in_noise", "errors weighted × 3", 100),
    ("searches_in_noise", "30 clusters of about 20, correlation 0.5", 500),
    ("planted_slices", "50,000 rows, roc_auc", 100),
    ("planted_slices", "2,500 clusters of 20, correlation 0.1, features of each cluster", 100),
    ("planted_slices", "2,500 clusters of 20, correlation 0.3, features of each row", 100),
    ("planted_slices", "a slice that differs in prevalence alone", 100),
    ("alerts", "day effects, 28 days of reference", 600),
    ("alerts", "weekends, 28 days of reference", 600),
    ("alerts", "weekends twice as hard, 90 days of reference", 600),
    ("alerts", "growth, 28 days of reference", 300),
    ("alerts", "autocorrelation 0.7, 90 days of reference", 600),
    ("alerts", "rolling weeks, autocorrelation 0.7, 90 days of reference", 300),
    ("alerts", "15% errors on night 365, 28 days of reference", 300),
    ("alerts", "a lasting rise to 11%, 28 days of reference", 600),
    ("score_alerts", "psi, weekends, 28 days of reference", 120),
    ("score_alerts", "psi, day effects of 0.25, 90 days of reference", 120),
    ("score_alerts", "mean_score, day effects of 0.25, 28 days of reference", 300),
    ("score_alerts", "a spread of 2.5 grows by half, 28 days of reference", 120),
    ("cluster_alerts", "4 of 20 clusters break", 100),
    ("cluster_alerts", "100 clusters of about 20, correlation 0.1", 100),
]


@pytest.mark.parametrize(("family", "setting", "trials"), [(*s, 1000) for s in SETTINGS] + SLOW)
def test_the_targets_are_met(family, setting, trials):
    figures = measure(family, setting, trials)
    assert figures
    assert [figure for figure in figures if not figure.is_met] == []
    assert [f for f in figures if f.what.endswith("over that needed") and f.value > 2] == []
