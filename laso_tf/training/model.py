"""The model that is trained: the LaSO losses (Alfassy et al., 2019), ours, and one step with two optimizers."""

from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf
from keras import ops

from laso_tf.data.labels import OPERATIONS, PRESENT, UNKNOWN, combine
from laso_tf.operators import forms
from laso_tf.runs.heads import Heads
from laso_tf.runs.linear import Linear

Tensors = dict[str, Any]
_TEMPERATURE = 0.03  # Per feature, for features with a mean square of 1.


class LasoModel(keras.Model):
    """Trains the classifier (and the backbone, if given) with one optimizer and the operators with another.

    The operators' losses pass through the classifier, but change neither it nor the backbone.

    Args:
        heads: the classifier and the operators.
        backbone: maps images to vectors. Without one, batches hold stored vectors.
        loss_weights: of `symmetry`, `collapse`, `concept` and `retrieval`; one with no weight is not computed.
        concepts: the label-free detectors that the concept loss uses.
        distillation: how far the set loss's targets move from the labels to the label-space result.

    A batch has `a` and `b`, images or vectors, with `a_labels` and `b_labels`.
    """

    def __init__(
        self,
        heads: Heads,
        backbone: keras.Model | None = None,
        loss_weights: Mapping[str, float] | None = None,
        concepts: Linear | None = None,
        distillation: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(autocast=False, **kwargs)
        self.standardize, self.classifier, self.operators = heads.standardize, heads.dense, heads.operators
        self.backbone = backbone
        self.concepts = concepts
        self.distillation = distillation
        self.operator_loss_weights = {
            "set": 1.0,
            "restraint": 1.0,
            **{k: v for k, v in (loss_weights or {}).items() if v},
        }
        # With a retrieval loss, that decides how long results are. The set loss then gets a free scale and
        # shift of each operation's logits, which leave every ranking as it is.
        self.calibration = None
        if "retrieval" in self.operator_loss_weights:
            self.calibration = self.add_weight((len(OPERATIONS), 2), "zeros", dtype="float32", autocast=False)
        self.built = True

    def compile(self, classifier_optimizer: Any, operator_optimizer: Any) -> None:
        super().compile(optimizer=None, jit_compile=False)
        self.optimizers = {"classifier": classifier_optimizer, "operators": operator_optimizer}
        for part, optimizer in self.optimizers.items():
            optimizer.build(self.variables_of(part))

    def variables_of(self, part: str) -> list[Any]:
        """What the optimizer of `classifier` or of `operators` updates."""
        if part == "operators":
            return self.operators.trainable_variables + [self.calibration] * (self.calibration is not None)
        return self.classifier.trainable_variables + (
            self.backbone.trainable_variables if self.backbone else []
        )

    def call(self, inputs: Any, training: bool = False) -> Any:
        """Images or vectors to standardised features."""
        vectors = ops.cast(inputs, "float32")
        if self.backbone is not None:
            vectors = ops.cast(self.backbone(vectors, training=training)["vector"], "float32")
        return self.standardize(vectors)

    def train_step(self, data: Tensors, train_operators: bool = True) -> Tensors:
        """Takes one step, and gives each loss's mean over the global batch."""
        labels = ops.concatenate([data["a_labels"], data["b_labels"]])
        with tf.GradientTape() as tape:
            features = self(ops.concatenate([data["a"], data["b"]]), training=True)
            each = {"classifier": 2 * cross_entropy(self.classifier(features), labels)}
            if train_operators:
                each |= self._operator_losses(ops.stop_gradient(features), labels)
            means = {name: tf.nn.compute_average_loss(values) for name, values in each.items()}
            if train_operators:
                weights = self.operator_loss_weights
                means["operators"] = sum(weights[name] * means[name] for name in weights if name in means)
            parts = [part for part in self.optimizers if part in means]
            # The two losses share no variable, so one backward pass serves both.
            total = sum(self.optimizers[part].scale_loss(means[part]) for part in parts)
        gradients = tape.gradient(total, {part: self.variables_of(part) for part in parts})
        for part in parts:
            self._apply(part, gradients[part])
        return tf.distribute.get_replica_context().all_reduce(tf.distribute.ReduceOp.SUM, means)

    def _apply(self, part: str, gradients: list[Any]) -> None:
        optimizer, replicas = self.optimizers[part], tf.distribute.get_replica_context()
        if isinstance(optimizer, keras.optimizers.LossScaleOptimizer) and replicas.num_replicas_in_sync > 1:
            # Keras looks for float16 overflow on one replica only, so all must see the same gradients.
            gradients = replicas.all_reduce(tf.distribute.ReduceOp.MEAN, gradients)
        optimizer.apply(gradients, self.variables_of(part))

    def _operator_losses(self, features: Any, labels: Any) -> Tensors:
        """`features` holds all first images and then all second ones, so each pair is used in both orders."""
        weights, others, penalties = self.operator_loss_weights, _swap_halves(features), []

        def operate(operation: str, a: Any, b: Any) -> Any:
            result = self.operators(a, b, operation=operation, training=True)
            penalties.extend(self.operators.losses)
            return ops.cast(result, "float32")

        each, results = {}, {op: operate(op, features, others) for op in ("intersection", "subtraction")}
        if "collapse" in weights:
            # One call for real and synthesized inputs, so that batch norm sees the same mix throughout.
            first = ops.concatenate([features, results["subtraction"]])
            second = ops.concatenate([others, results["intersection"]])
            results["union"], rebuilt = ops.split(operate("union", first, second), 2)
            each["collapse"] = 2 * squared_error(rebuilt, features)
        else:
            results["union"] = operate("union", features, others)
        expected = {op: combine(op, labels, _swap_halves(labels), ops) for op in OPERATIONS}
        each["set"] = self._set_loss(features, results, expected)
        if "symmetry" in weights:
            commuting = (results["intersection"], results["union"])
            each["symmetry"] = sum(squared_error(z, _swap_halves(z)) for z in commuting)
        if "concept" in weights:
            each["concept"] = self._concept_loss(features, results)
        if "retrieval" in weights:
            each["retrieval"] = _retrieval_loss(features, labels, results, expected)
        if penalties:
            each["restraint"] = sum(penalties) * ops.ones_like(each["set"])
        return each

    def _set_loss(self, features: Any, results: Tensors, expected: Tensors) -> Any:
        fixed = Linear(*(ops.stop_gradient(ops.convert_to_tensor(w)) for w in self.classifier.weights))
        p, total = ops.sigmoid(fixed.logits(features)), 0.0
        for number, operation in enumerate(OPERATIONS):
            logits = fixed.logits(results[operation])
            if self.calibration is not None:
                log_scale, shift = ops.unstack(self.calibration[number])
                logits = (
                    logits * ops.exp(10 * log_scale) + 30 * shift
                )  # Factors that suit Adam's small steps.
            in_label_space = forms.on_probabilities(operation, p, _swap_halves(p))
            total += cross_entropy(logits, expected[operation], in_label_space, self.distillation)
        return total

    def _concept_loss(self, features: Any, results: Tensors) -> Any:
        """Each result should hold each concept as much as the operation on the sources' probabilities says."""
        assert self.concepts is not None
        p = ops.sigmoid(self.concepts.logits(features))
        targets = {op: forms.on_probabilities(op, p, _swap_halves(p)) for op in OPERATIONS}
        return sum(
            ops.mean(soft_cross_entropy(self.concepts.logits(results[op]), targets[op]), axis=-1)
            for op in OPERATIONS
        )


def _retrieval_loss(features: Any, labels: Any, results: Tensors, expected: Tensors) -> Any:
    """Retrieves from the images of the whole global batch, so that the number of devices does not matter."""
    replicas, count = tf.distribute.get_replica_context(), features.shape[0]
    total = count * replicas.num_replicas_in_sync
    images, image_labels = replicas.all_gather([features, labels], axis=0)
    own = ops.one_hot(replicas.replica_id_in_sync_group * count + tf.range(count), total)
    left_out = own + _swap_halves(own)
    return sum(retrieval_miss(results[op], expected[op], images, image_labels, left_out) for op in OPERATIONS)


def _swap_halves(tensor: Any) -> Any:
    first, second = ops.split(tensor, 2)
    return ops.concatenate([second, first])


def cross_entropy(logits: Any, labels: Any, teacher: Any = 0.0, trust: float = 0.0) -> Any:
    """Binary cross-entropy of (batch, labels) logits, summed over the labels that are known.

    The targets are the labels, moved the share `trust` of the way to the `teacher`'s probabilities.
    """
    targets = (1 - trust) * ops.cast(ops.equal(labels, PRESENT), logits.dtype) + trust * teacher
    each = soft_cross_entropy(logits, targets)
    return ops.sum(ops.where(ops.equal(labels, UNKNOWN), 0.0, each), axis=-1)


def soft_cross_entropy(logits: Any, probabilities: Any) -> Any:
    """Elementwise binary cross-entropy against targets between 0 and 1."""
    return ops.softplus(logits) - probabilities * logits


def squared_error(a: Any, b: Any) -> Any:
    """The mean over features of the squared difference."""
    return ops.mean(ops.square(a - b), axis=-1)


def retrieval_miss(results: Any, expected: Any, images: Any, labels: Any, left_out: Any) -> Any:
    """One minus the IoU to be expected from retrieving an image at random, the nearer the likelier.

    Args:
        results, expected: (batch, d) synthesized features, and the labels that they should have.
        images, labels: the features and labels of the images to retrieve from.
        left_out: (batch, images), 1 for the two images that a result was made from.
    """
    (wanted, wanted_known), (held, held_known) = (
        (ops.cast(ops.equal(x, PRESENT), "float32"), ops.cast(ops.not_equal(x, UNKNOWN), "float32"))
        for x in (expected, ops.transpose(labels))
    )
    both = wanted @ held
    iou = both / ops.maximum(wanted @ held_known + wanted_known @ held - both, 1)
    closeness = results @ ops.transpose(images) - ops.sum(ops.square(images), axis=-1) / 2
    chances = ops.softmax(closeness / (_TEMPERATURE * results.shape[-1]) - 1e4 * left_out)
    return 1 - ops.sum(chances * iou, axis=-1)
