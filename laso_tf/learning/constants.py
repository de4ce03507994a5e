"""Every constant of the learner. All were chosen on training images, and on COCO's seen labels only.

benchmarks/fit_constants.py fits `Naming`, `Weighing` and `Range`, in coarse steps from these values. The rest are round
numbers that were set by hand on the same lessons.
"""

from typing import NamedTuple

# The unlabelled sample.
MIN_SAMPLE, MAX_SAMPLE = 20, 2000
# Of a folder, in one lesson. A backbone that must learn names from the sample gets it whole.
READ_AT_ONCE = 800
NEIGHBOURS = 4  # Of each image, whose differences from it count as noise.
VECTOR_SHRINKAGE, PATCH_SHRINKAGE = 3.0, 10.0  # Noise is damped where it passes this many times its average.
UNRELATED = 0.2  # With no sample: how much further than the examples lie apart an unrelated image lies.
STRETCH = 0.4  # That distance in the coordinates that labels are learned in.
MOST_LIKENESS = 0.9  # Between examples that are more alike than this, differences are not made much of.
LONE_LIKENESS = 0.6  # The cosine between examples to assume when there is only one.
FAMILIAR_IMAGES, FAMILIAR_QUANTILE, FAMILIAR_MARGIN = 1000, 0.99, 1.1

# A name's score: the image's product with its direction, and this many times its best region's.
REGION_WEIGHT = 3.0
# Its best share of the sample shows what else such images hold. That has its full weight from so many images.
CONTEXT_SHARE, CONTEXT_RIDGE, CONTEXT_WEIGHT, CONTEXT_IMAGES = 0.04, 0.03, 0.6, 300
# A backbone that knows no words copies SigLIP's scores of regions and of images, by ridge regression.
COPY_SHRINKAGE, COPY_RIDGE = 0.2, 0.003
COPY_FOCUS = 0.7  # What its best patches in the images that SigLIP tags add to that.
COPY_VECTOR_WEIGHT = 0.4  # Of the whole image's score, against the best patch's 1.


class Naming(NamedTuple):
    """From a name's scores to log-odds: `slope × (score − middle) + gain × logit(rate)`.

    The slope is `exp(log_slope + slope_by_top × top)`, for the mean of the sample's top scores. The middle
    rises with the sample's low scores. The label's rate is estimated from the sample, under a prior with
    that `usual` logit and that weight against the sample's 1. The last two are for when there is no sample.
    """

    log_slope: float = 2.24
    slope_by_top: float = -0.55
    middle: float = 0.43
    middle_by_low: float = 0.39
    usual: float = -3.94
    log_weight: float = -0.59
    gain: float = 0.69
    blind_slope: float = 6.0
    blind_middle: float = 0.92


NAMING = Naming()


class Hypothesis(NamedTuple):
    """How much of the first guess holds, and how far the vector's and the patch's weights may then stray."""

    share: float
    vector_spread: float
    patch_spread: float


HYPOTHESES = (Hypothesis(1.0, 2.5, 1.3), Hypothesis(0.45, 2.8, 2.4), Hypothesis(0.0, 3.5, 1.5))
USUAL_LOG_ODDS = -3.0  # Of any label, before anything is known of it.
BIAS_SPREAD, BLIND_BIAS_SPREAD = 2.0, 0.5  # With no sample, the bias is all that speaks for unrelated images.
ROUNDS = 2  # Of choosing each image's best patch and solving with those fixed.
SLIPS = 0.05  # The share of statements that are taken to be wrong, or to show what no feature does.
# Under a right name, an example's rank u has a density ∝ u^(power − 1), to the top.
RANK_POWER, TOP_RANK = 0.3, 0.02
# That a name ranks its examples high does not show that the examples alone would do worse.
MOST_SUPPORT = 2.0
ANCHORS = 30  # Unlabelled images from the less likely half that are presumed to lack the label.
# What a correction weighs in the regression: a tagger's mistakes are often borderline cases.
CORRECTION = 0.35
MOST_IMPLIED = 200  # Implied noes that a label is fitted on.


class Weighing(NamedTuple):
    """Priors and weights for judging the hypotheses and their thresholds. `named` means under the whole guess.

    Attributes:
        named_odds, half_named_odds: the log-odds of the first two hypotheses against the last, beforehand.
        odds_by_clarity: how those rise, by their share of the guess, with how cleanly it parts the sample.
        odds_by_ranks: how both rise with how high it ranks the examples among the sample.
        sharpness: how far the statements' evidence moves them.
        log_slope, named_log_slope, slope_spread: of the factor that makes a regression's logits log-odds.
        rate, rate_spread: of the logit of the label's rate, with no guess. The first is not fitted, since the
            practice collections hold more common labels than people's folders do.
        named_rate_spread: how far that may lie from the guess's own.
        implied_weight, corrected_weight: what those statements count for, against 1 for any other.
        clarity: the worth of a threshold that parts the sample cleanly.
    """

    named_odds: float = 2.5
    half_named_odds: float = 2.5
    odds_by_clarity: float = 12.0
    odds_by_ranks: float = 0.8
    sharpness: float = 0.8
    log_slope: float = 0.4
    named_log_slope: float = 0.0
    slope_spread: float = 0.35
    rate: float = -2.0
    rate_spread: float = 1.5
    named_rate_spread: float = 0.8
    implied_weight: float = 0.5
    corrected_weight: float = 0.1
    clarity: float = 10.0


class Range(NamedTuple):
    """From the F1 that the probabilities expect to a range that holds the true one four times in five.

    Its ends are `shift + gain × expected`, for the quantiles 0.08 and 0.92 of the true F1 in practice, which
    leaves some room for other images.
    """

    low_shift: float
    low_gain: float
    high_shift: float
    high_gain: float


WEIGHING = Weighing()
NAMED_RANGE = Range(0.0, 0.38, 0.65, 0.55)
TAUGHT_RANGE = Range(-0.06, 0.85, 0.21, 0.85)
# So that the least unlikely images are not tagged for want of better. With no yes, the label may not occur at all.
LEAST_THRESHOLD, LEAST_UNSHOWN_THRESHOLD = 0.12, 0.2
# With no sample: the threshold, and what stands for a guess's clarity.
BLIND_THRESHOLD, BLIND_ODDS = 0.35, 2.0
COMMON = -1.9  # The logit of the expected rate from which a label counts as common.
FAILED_THRESHOLD = 0.5  # Where the examples, each left out, score below most images.
ENOUGH_TO_CHECK = 3  # Yeses, for saying that, and how many of them would have been found.

# Questions.
AIMS = (-0.5, 0.5, -1.5, 0.0, 1.5)  # The log-odds to ask at, in turn.
SCARCE, LEAN = 0.2, 2.5  # While yes is below this share of the answers, they are raised by this much.
PATIENCE = 5  # Answers before a scarcity of yes makes it explore.
VARIETY = 1.0  # The cost, in log-odds, of being just like another question of the same batch.
SHORTLIST = 6  # Images near the boundary that are considered, for each one that is asked about.
