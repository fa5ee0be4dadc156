"""What a user needs to cite each method. The manual and the page are filled from these records."""

from typing import NamedTuple


class Citation(NamedTuple):
    # As it would stand in a methods section.
    name: str
    used_for: str
    reference: str
    # A function of R or Python that gives the same numbers.
    reproduced_by: str = ""
    # What this package adds to the published method.
    our_own: str = ""


_DELONG = "DeLong, DeLong and Clarke-Pearson (1988), Biometrics 44:837"
_DELTA_METHOD = "Oehlert (1992), The American Statistician 46:27"
_FAY_FEUER = "Fay and Feuer (1997), Statistics in Medicine 16:791"
_WILSON = "Wilson (1927), Journal of the American Statistical Association 22:209"
_IF_SPARSE = "The allowance, with uneven weights or under five events"

WILSON = Citation(
    "Wilson's score interval",
    "Proportions, such as accuracy, recall or a calibration bin; F1, by way of the Jaccard index",
    _WILSON,
    'statsmodels `proportion_confint(method="wilson")`',
)
CLOPPER_PEARSON = Citation(
    "Clopper and Pearson's exact interval",
    'The same, with `method="exact"`',
    "Clopper and Pearson (1934), Biometrika 26:404",
    'R `binom.test`; statsmodels `proportion_confint(method="beta")`',
)
WEIGHTED_WILSON = Citation(
    "Wilson's score interval on effective counts",
    "The same, with `weight`",
    f"{_WILSON}; Kish (1965), Survey Sampling",
    our_own="Successes and failures each have an effective count, with the allowance",
)
KORN_GRAUBARD = Citation(
    "Korn and Graubard's interval",
    "The same, with `cluster`",
    "Korn and Graubard (1998), Survey Methodology 24:193",
    'R `survey::svyciprop(method="beta")`, for accuracy on clusters of one size',
    "It is wider where errors are few and clumped. Unlike R's, its design effect is at least 1",
)
KOOPMAN = Citation(
    "Koopman's score interval",
    "`lr_positive`, `lr_negative`",
    "Koopman (1984), Biometrics 40:513",
    'statsmodels `confint_proportions_2indep(compare="ratio", method="score", correction=False)`',
)
WOOLF = Citation(
    "Woolf's logit interval",
    "`diagnostic_odds_ratio`, adding ½ to each cell where the ratio is 0",
    "Woolf (1955), Annals of Human Genetics 19:251",
    'statsmodels `confint_proportions_2indep(compare="odds-ratio", method="logit")`',
)
NEWCOMBE = Citation(
    "Newcombe's hybrid score interval",
    "`youden`; the `difference` between two groups' proportions",
    "Newcombe (1998), Statistics in Medicine 17:873",
    'statsmodels `confint_proportions_2indep(method="newcomb")`',
)
DELONG_NEWCOMBE = Citation(
    "The outer limits of DeLong's interval on the logit scale and of Newcombe's",
    "`roc_auc`. With `cluster`, the variance is of Obuchowski's form",
    f"{_DELONG}; Newcombe (2006), Statistics in Medicine 25:559; "
    "Obuchowski (1997), Biometrics 53:567",
    "R `pROC::var` gives the variance",
    "Taking the outer limits",
)
JACKKNIFE = Citation(
    "Tukey's bias-corrected jackknife on the logit scale",
    "Macro and weighted averages of label metrics, and `balanced_accuracy`",
    "Tukey (1958), Annals of Mathematical Statistics 29:614",
    our_own=f"The variance includes that of the bias. {_IF_SPARSE}",
)
DELTA = Citation(
    "The delta method on Fisher's z, the logit or the logarithm",
    "`mcc` and the kappas; F-beta and micro averages; `lift`, in that order",
    _DELTA_METHOD,
    "statsmodels `cohens_kappa` gives kappa's variance",
    _IF_SPARSE,
)
MEAN_LOSS = Citation(
    "A score interval with a quasi-Poisson variance",
    "`log_loss`, `brier`",
    f"Wedderburn (1974), Biometrika 61:439; {_FAY_FEUER}",
    our_own=f"Its use for losses. {_IF_SPARSE}",
)
ALLOWANCE = Citation(
    "The delta method with an allowance for unseen rows",
    "Every other metric: of scores, averaged over multilabel rows, or without bounds",
    f"It extends {_FAY_FEUER}",
    our_own="The allowance",
)
WALD = Citation(
    "Wald's interval and z test",
    'Everything, with `method="wald"`. Ratios are on the log scale',
    f"Wald (1943), Transactions of the American Mathematical Society 54:426; {_DELONG}",
    "R `pROC::ci.auc`, `pROC::roc.test`, `survey::svymean`; statsmodels `proportion_confint`",
)

CR2 = Citation(
    "The CR2 cluster-robust variance, with Bell and McCaffrey's degrees of freedom",
    "Everything, with one `cluster` column",
    "Bell and McCaffrey (2002), Survey Methodology 28:169",
    'R `sandwich::vcovCL(type="HC2")` gives the variance',
    "A metric of only some rows, such as recall, gives each cluster the mean leverage",
)
LINEARISED = Citation(
    "The linearised cluster-robust variance",
    'The same, with `method="wald"`',
    "Binder (1983), International Statistical Review 51:279",
    'R `survey::svymean`; statsmodels `cov_type="cluster"`',
)
TWO_WAY = Citation(
    "The two-way cluster-robust variance",
    "Everything, with two `cluster` columns. The degrees of freedom are the smaller way's",
    "Cameron, Gelbach and Miller (2011), Journal of Business & Economic Statistics 29:238",
    'statsmodels `cov_cluster_2groups`, with `method="wald"`',
)

FISHER = Citation(
    "Fisher's exact test",
    "Two groups' proportions, on plain rows; `worst_slices` on a proportion",
    "Fisher (1935), Journal of the Royal Statistical Society 98:39",
    "SciPy `fisher_exact`",
)
MOVER = Citation(
    "Zou and Donner's MOVER",
    "Their `difference`, where `method` gives each group limits other than Wilson's",
    "Zou and Donner (2008), Statistics in Medicine 27:1693",
)
MOVER_RATIO = Citation(
    "Donner and Zou's MOVER-R",
    "The `ratio` of two groups' values",
    "Donner and Zou (2012), Statistical Methods in Medical Research 21:347",
)
GROUPS = Citation(
    "A z test by the delta method, or with clusters a t test",
    "Two groups, for other metrics or with `weight` or `cluster`",
    _DELTA_METHOD,
    our_own=_IF_SPARSE,
)
MCNEMAR = Citation(
    "McNemar's exact test, with Bonett and Price's interval",
    "Two models' accuracy, recall or false positive rate, on plain rows",
    "McNemar (1947), Psychometrika 12:153; "
    "Bonett and Price (2012), Journal of Educational and Behavioral Statistics 37:479",
    "statsmodels `mcnemar(exact=True)`",
)
PAIRED_DELONG = Citation(
    "DeLong's test, with Student's t on Welch's degrees of freedom",
    "Two models' `roc_auc`",
    _DELONG,
    "R `pROC::roc.test` gives the statistic",
)
PAIRED = Citation(
    "A t test on the infinitesimal jackknife of the difference",
    "Two models, for other metrics or with `weight` or `cluster`",
    "Efron (1982), The Jackknife, the Bootstrap and Other Resampling Plans",
    "SciPy `ttest_rel`, for a loss",
    "The allowance, with uneven weights or where the models never differ",
)

HOLM = Citation(
    "Holm's correction",
    "`p_adjusted` in `fairness` and `compare`, over the rows of the call",
    "Holm (1979), Scandinavian Journal of Statistics 6:65",
    'R `p.adjust`; statsmodels `multipletests(method="holm")`',
)
HSU = Citation(
    "Hsu's multiple comparisons with the best",
    "`could_be_best` in `leaderboard`",
    "Hsu (1984), Annals of Statistics 12:1136",
    our_own="Each pair has its own test, and all are taken for as little correlated as any two",
)
LEARN_THEN_TEST = Citation(
    "Fixed-sequence exact tests (Learn then Test)",
    "A bound on recall, specificity or the like in `best_threshold`",
    "Angelopoulos, Bates, Candès, Jordan and Lei (2021), arXiv:2110.01052",
    our_own="Other metrics, such as precision, divide the error rate by log₂ of the rows",
)
SADDLEPOINT = Citation(
    "A permutation test by Skovgaard's saddlepoint, with Bonferroni's correction",
    "`worst_slices` on other metrics",
    "Skovgaard (1987), Journal of Applied Probability 24:875",
    our_own="Its use on influences, and the effective counts for `weight` and `cluster`",
)

SHEWHART = Citation(
    "Shewhart's control chart, with DerSimonian and Laird's variance between windows",
    "`alert`",
    "Shewhart (1931), Economic Control of Quality of Manufactured Product; "
    "DerSimonian and Laird (1986), Controlled Clinical Trials 7:177",
    'statsmodels `combine_effects(method_re="dl")` gives the variance',
    "The skew of the limits, and the allowance for windows that outgrow the reference",
)
EWMA = Citation(
    "The EWMA control chart, with the variance of an AR(1) series",
    "`smoothed` and `sustained`",
    "Roberts (1959), Technometrics 1:239; Lucas and Saccucci (1990), Technometrics 32:1; "
    "Zhang (1998), Technometrics 40:24",
    "Polars `ewm_mean(alpha=0.15, adjust=False)` from `expected`, for accuracy on equal windows",
    "The bound on what one window counts for",
)
STABILITY = Citation(
    "The population stability index",
    "`psi`",
    "Yurdakul and Naranjo (2020), Journal of Risk Model Validation 14(4):89",
    our_own="An empty bin has half a row, and a score that fills several deciles has its own",
)

# In the order of the manual.
OF_CLUSTERS = (CR2, LINEARISED, TWO_WAY)
OF_DIFFERENCES = (FISHER, MOVER, MOVER_RATIO, GROUPS, MCNEMAR, PAIRED_DELONG, PAIRED)
OF_CHOICES = (HOLM, HSU, LEARN_THEN_TEST, SADDLEPOINT)
OF_ALERTS = (SHEWHART, EWMA, STABILITY)
