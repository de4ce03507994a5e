"""The learner's hyperparameters, as one immutable object whose fingerprint is part of every fit's cache key.

All were chosen on training images, and on COCO's seen labels only. benchmarks/fit_constants.py fits
`AveragingConfig` and `F1Range`, and benchmarks/fit_zero_shot.py fits `ZeroShotCalibration`. The rest are round
numbers that were chosen on the same tasks. benchmarks/ablation.py measures what each part of the few-shot learner
is worth, and docs/method.md says where each constant enters the model.
"""

import dataclasses
import functools
import hashlib
import json


@dataclasses.dataclass(frozen=True)
class WhiteningConfig:
    """Shrinkage whitening of the embeddings.

    Attributes:
        neighbours: differences between each unlabelled image and this many nearest ones estimate the
            within-class covariance.
        image_shrinkage: the ridge added to that covariance, in units of its mean eigenvalue.
        scale_points: points used to scale the whitened space to a mean squared norm of 1.
        background_gap: with no unlabelled images, how far a typical negative is assumed to lie from the
            examples, relative to their own spread.
        background_distance: that gap's length after whitening.
        min_similarity, max_similarity: bounds on the mean cosine between examples.
        single_example_similarity: the cosine to assume when there is only one example.
    """

    neighbours: int = 4
    image_shrinkage: float = 8.0
    scale_points: int = 500
    background_gap: float = 0.2
    background_distance: float = 0.4
    min_similarity: float = 0.05
    max_similarity: float = 0.9
    single_example_similarity: float = 0.6


@dataclasses.dataclass(frozen=True)
class ZeroShotConfig:
    """The zero-shot score, and its pseudo-relevance feedback.

    Attributes:
        region_weight: of the best region's cosine with the text, against 1 for the whole image's.
        feedback_share: the top share of the unlabelled images that count as relevant.
        feedback_ridge, feedback_weight: of the regression on those images.
        feedback_images: below this many unlabelled images, the weight falls in proportion.
        no_feedback_lead, feedback_ramp: it rises from 0 over this range of the name's lead on its best images.
    """

    region_weight: float = 3.0
    feedback_share: float = 0.04
    feedback_ridge: float = 0.03
    feedback_weight: float = 0.6
    feedback_images: int = 300
    no_feedback_lead: float = -0.25
    feedback_ramp: float = 0.3


@dataclasses.dataclass(frozen=True)
class ZeroShotRivals:
    """How the texts of other labels count against a label's own.

    Attributes:
        max_rivals, min_cosine: a label's rivals are the nearest few of those with a higher cosine.
        strength: the inverse ridge of the regression on them.
        ramp: the rise in cosine over which a rival gets its full strength.
        margin: a rival wins an image if it scores higher by this. Synonyms differ by less.
    """

    max_rivals: int = 6
    min_cosine: float = 0.3
    strength: float = 1.0
    ramp: float = 0.3
    margin: float = 0.1


@dataclasses.dataclass(frozen=True)
class ZeroShotCalibration:
    """Platt scaling of a zero-shot score, `logit = slope × (score − m)`, where `m` is `midpoint` plus six terms.

    Each `per_` field is the weight of one term. `zero_shot.Statistics` defines what they are made from.

    Attributes:
        per_low, low_quantile: a low quantile of the scores is the level of images without the label.
        per_skewness, max_skewness: a long upper tail means a rare label.
        per_breadth, broad_below: names with less specificity than that are common, and score low.
        vague_cosine, known_cosine: between these cosines with its nearest word, a name comes to count as broad.
        per_peak_lead, peak_share: a name that leads by over `even_lead` on its best images scores high if it is shown.
        per_peak_deficit, usual_peak: one that scores below the usual peak on them is probably absent.
        common_lead, common_ramp: that counts fully if its mean lead is this far below that of a common name.
        usual_peak_per_log_size, usual_size: the best of fewer images score lower.
        top_share: the best images, whose mean lead decides the weight of the feedback.
        per_mean_lead, lead_images: one that leads on most images is common. The mean is of so many, at even ranks.
        min_midpoint: a bound, since the terms fall without limit as a label gets more common.
        word_rank, synonym_cosine: a lead is over the word of this rank, among those with no higher cosine.
        typical_word_score: stands in for that word's score when there is no vocabulary.
        no_sample_slope, no_sample_midpoint, no_sample_per_breadth: the scaling when there are no unlabelled images.
    """

    slope: float = 6.5
    midpoint: float = 0.17
    per_low: float = 0.96
    per_skewness: float = 0.13
    per_breadth: float = -4.3
    per_peak_lead: float = 0.45
    per_peak_deficit: float = 1.92
    per_mean_lead: float = -0.83
    min_midpoint: float = 0.5
    low_quantile: float = 0.1
    max_skewness: float = 1.7
    broad_below: float = 0.03
    usual_peak: float = 1.15
    common_lead: float = -0.2
    common_ramp: float = 0.2
    usual_peak_per_log_size: float = 0.1
    usual_size: int = 800
    vague_cosine: float = 0.36
    known_cosine: float = 0.42
    even_lead: float = 0.03
    peak_share: float = 0.005
    top_share: float = 0.03
    lead_images: int = 32
    word_rank: int = 3
    synonym_cosine: float = 0.75
    typical_word_score: float = 0.6
    no_sample_slope: float = 6.8
    no_sample_midpoint: float = 0.89
    no_sample_per_breadth: float = -4.04


@dataclasses.dataclass(frozen=True)
class GaussianPrior:
    """A prior on the weights: its mean is the zero-shot classifier times `zero_shot_scale`.

    Attributes:
        log_odds: its prior weight in the model average, against the other priors.
    """

    zero_shot_scale: float
    image_std: float
    region_std: float
    log_odds: float = 0.0


@dataclasses.dataclass(frozen=True)
class RegressionConfig:
    """The multiple-instance logistic regression.

    Attributes:
        priors: the models that are averaged. The first is the name with small changes, and the last uses only the
            whole image.
        base_log_odds: the prior mean of the bias where the name does not count.
        bias_std, no_sample_bias_std: with no unlabelled images, only the bias keeps unrelated images out.
        pooling_temperature: of the softmax that pools an image's regions, in standard deviations of their scores.
        label_noise: the probability that an answer is wrong.
        pseudo_negatives: unlabelled images from the less likely half that are added to answers, as negatives.
        min_shift_negatives, shift_share: with so many negative examples, the annotations are shifted if over that
            share of the sample is far from all of them. There are then `shifted_pseudo_negatives`, and only
            negatives above `hard_negative_quantile` of the sample's scores count in the calibration.
        correction_weight: the sample weight of a correction, which is often a borderline case or a slip.
        correction_share: answers of unknown origin are corrections if the label would otherwise get this share
            of them wrong.
        max_implied_negatives: a label is fitted on at most this many.
        newton_steps, max_step, tolerance: of the solver. The last two are changes of a logit.
    """

    priors: tuple[GaussianPrior, ...] = (
        GaussianPrior(1.0, image_std=1.4, region_std=1.7, log_odds=2.0),
        GaussianPrior(0.5, image_std=4.0, region_std=0.0, log_odds=1.0),
        GaussianPrior(0.0, image_std=1.8, region_std=3.8, log_odds=0.5),
        GaussianPrior(0.0, image_std=5.0, region_std=0.0),
    )
    base_log_odds: float = -3.0
    bias_std: float = 1.0
    no_sample_bias_std: float = 0.5
    pooling_temperature: float = 0.7
    label_noise: float = 0.1
    pseudo_negatives: int = 10
    min_shift_negatives: int = 10
    shift_share: float = 0.3
    shifted_pseudo_negatives: int = 60
    hard_negative_quantile: float = 0.9
    correction_weight: float = 0.35
    correction_share: float = 0.75
    max_implied_negatives: int = 200
    newton_steps: int = 30
    max_step: float = 3.0
    tolerance: float = 0.1


@dataclasses.dataclass(frozen=True)
class AveragingConfig:
    """Bayesian model averaging over the priors, and the posterior of the Platt scaling.

    Attributes:
        log_odds_per_variance, variance_range: the name loses this much for each unit by which the log of the
            sample's variance is below the top of that range. Where all images look alike, a name tells them apart
            less well, and examples better.
        log_odds_per_separation: what the name gains if it splits the sample cleanly in two.
        log_odds_per_deficit, usual_deficit: what it loses for each unit, beyond the usual, by which its AP on the
            examples is below a nameless prior's.
        likelihood_floor: the least likelihood of an example, which bounds what one outlier can do.
        min_negative_share: a negative example is taken to come from at least this share of the images.
        log_slope, log_slope_std: the prior on the Platt slope.
        prevalence_log_odds, prevalence_std: the prior on the prevalence. Its centre moves to the zero-shot
            classifier's estimate as far as the name is trusted.
        share_weight, enrichment_std: of the label's share of the examples, as evidence of its prevalence, and how
            far the prevalence's log-odds may lie below that share's.
        separation_weight: the log-prior of a scaling that splits the sample cleanly in two.
        negative_weight, correction_weight: in the Platt scaling, of a negative example and of a correction,
            against 1 for any other annotation.
    """

    log_odds_per_variance: float = 3.0
    variance_range: tuple[float, float] = (0.1, 0.4)
    log_odds_per_separation: float = 8.0
    log_odds_per_deficit: float = 16.0
    usual_deficit: float = 0.2
    likelihood_floor: float = 0.03
    min_negative_share: float = 0.5
    log_slope: float = 0.15
    log_slope_std: float = 0.35
    prevalence_log_odds: float = -2.0
    prevalence_std: float = 0.6
    share_weight: float = 1.0
    enrichment_std: float = 3.0
    separation_weight: float = 8.0
    negative_weight: float = 0.5
    correction_weight: float = 0.2


@dataclasses.dataclass(frozen=True)
class ThresholdConfig:
    """Bounds on the fitted threshold, so that a label does not tag the least unlikely images for want of better.

    Attributes:
        minimum, minimum_without_positives: if the sample lacks the label, the best threshold on it is near 0.
        failing_rank, failing_share: a label with no name and no negatives, whose examples score below the first
            share of the sample when each is left out, tags only the second.
        no_sample, no_sample_with_positives: the threshold when there are no unlabelled images. Positives raise
            the bias, since they are more common among the annotations than elsewhere.
        min_positives: the fewest from which leave-one-out results are used or reported.
    """

    minimum: float = 0.12
    minimum_without_positives: float = 0.2
    failing_rank: float = 0.4
    failing_share: float = 0.04
    no_sample: float = 0.35
    no_sample_with_positives: float = 0.6
    min_positives: int = 3


@dataclasses.dataclass(frozen=True)
class F1Range:
    """An 80% prediction interval for the true F1, by quantile regression at 0.08 and 0.92.

    Attributes:
        low, high: each end's coefficients of 1, of the expected F1 and of its standard deviation.
        max_width: a wider interval is of no use, and is not stated. Nor is any for a name alone.
    """

    low: tuple[float, float, float] = (-0.02, 1.0, -2.71)
    high: tuple[float, float, float] = (0.1, 0.93, 1.39)
    max_width: float = 0.3


@dataclasses.dataclass(frozen=True)
class NoveltyConfig:
    """Out-of-distribution detection by the distance to the nearest prototype.

    Attributes:
        max_images, group_size: prototypes are means of groups of that size, from at most so many images.
        quantile, margin: the limit is `margin` times that quantile of those images' own distances.
    """

    max_images: int = 1000
    group_size: int = 5
    quantile: float = 0.99
    margin: float = 1.1


@dataclasses.dataclass(frozen=True)
class GroupConfig:
    """Semi-supervised linear discriminant analysis, for a group of exclusive classes.

    Attributes:
        name_scale: the default weight of a name's cosine with the whole image.
        region_weight: of its cosine with the best region, against 1 for that.
        background_share: how much of a name's mean score on the other classes' images is subtracted.
        gaussian_scale: the default weight of the Gaussian log-likelihood, and `min_gaussian_factor` its least share.
        weight_precision: of the prior that keeps those three weights near their defaults.
        components, shrinkage: the principal components that are kept, and the ridge on their covariance.
        prior_count: each class's mean is shrunk towards the centre as if by this many images.
        share_weight, share_smoothing: the weight of a class's log share, and the uniform part that is added to it.
        label_noise: the probability that an example is in the wrong class.
        one_vs_rest_weight: of the members' classifiers as free labels, once every class has an example.
        folds: of the cross-validation. Where there is none, the logits are scaled by `unvalidated_scale`.
        max_calibration_examples: the three weights are fitted on at most this many.
    """

    name_scale: float = 35.0
    region_weight: float = 0.3
    background_share: float = 0.7
    gaussian_scale: float = 0.5
    min_gaussian_factor: float = 0.3
    weight_precision: float = 1.0
    components: int = 200
    shrinkage: float = 0.8
    prior_count: float = 0.5
    share_weight: float = 0.5
    share_smoothing: float = 0.2
    label_noise: float = 0.05
    unvalidated_scale: float = 0.6
    one_vs_rest_weight: float = 0.45
    folds: int = 5
    em_steps: int = 4
    max_calibration_examples: int = 1000


@dataclasses.dataclass(frozen=True)
class LearnerConfig:
    """Everything that a fit depends on besides its data. Raise `version` when the code changes what is fitted."""

    version: int = 5
    whitening: WhiteningConfig = WhiteningConfig()
    zero_shot: ZeroShotConfig = ZeroShotConfig()
    zero_shot_rivals: ZeroShotRivals = ZeroShotRivals()
    zero_shot_calibration: ZeroShotCalibration = ZeroShotCalibration()
    regression: RegressionConfig = RegressionConfig()
    averaging: AveragingConfig = AveragingConfig()
    threshold: ThresholdConfig = ThresholdConfig()
    f1_range: F1Range = F1Range()
    novelty: NoveltyConfig = NoveltyConfig()
    groups: GroupConfig = GroupConfig()

    @functools.cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256(json.dumps(dataclasses.asdict(self)).encode()).hexdigest()[:8]
