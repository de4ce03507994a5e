"""The model that is trained: the LaSO losses (Alfassy et al., 2019), ours, and one step with two optimizers."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from laso_tf.data.labels import OPERATIONS, UNKNOWN, combine
from laso_tf.evaluation import logistic
from laso_tf.networks import siglip  # noqa: F401  (It registers the layers that a saved backbone may have.)
from laso_tf.operators import forms
from laso_tf.operators.layers import HybridOperators, Operators
from laso_tf.runs.heads import Heads
from laso_tf.runs.linear import Linear
from laso_tf.training import replicas

Tensors = dict[str, Any]
_TEMPERATURE = 0.03  # Per feature, for features with a mean square of 1.
_WEIGHTED = ("set", "symmetry", "collapse", "concept", "retrieval")


@keras.saving.register_keras_serializable("laso_tf")
class LasoModel(keras.Model):
    """A linear multi-label classifier and three set operators, on vectors or behind a backbone.

    The operators' losses pass through the classifier, and never change it.

    Args:
        labels: how many labels there are.
        length: the length of a vector, if there is no backbone.
        backbone: a functional model from images to (batch, d) vectors, or to a dictionary with `vector`.
        operators: a layer of `laso_tf.operators.layers`; by default the hybrid ones, for centred features.
        set_weight, symmetry_weight, collapse_weight, retrieval_weight, concept_weight: a loss with none is not
            computed. Only the set loss and the retrieval loss read the labels.
        distillation: how far the set loss's targets move from the labels to the label-space result.
        concepts: the label-free detectors that the concept loss uses.
        end_to_end: whether the operators' losses change the backbone too.

    Data:
        Batches of `(inputs, labels)`, in which rows 0 and 1 are a pair, then rows 2 and 3, and so on.
        A label is 1, 0, a probability between them, or −1 for unknown.

    Returns:
        `features`, (batch, d), which the operators combine, and the labels' `logits`, (batch, labels).

    Example:
        model = LasoModel(labels=20, length=384)
        model.adapt(vectors, labels)
        model.compile(optimizer="adam")
        model.fit(vectors, labels, batch_size=512, epochs=5)
    """

    def __init__(
        self,
        labels: int,
        length: int | None = None,
        backbone: keras.Model | None = None,
        operators: Operators | None = None,
        *,
        set_weight: float = 1.0,
        symmetry_weight: float = 1.0,
        collapse_weight: float = 0.3,
        retrieval_weight: float = 5.0,
        concept_weight: float = 0.0,
        distillation: float = 0.5,
        concepts: Linear | None = None,
        end_to_end: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(autocast=False, **kwargs)
        if backbone is not None:
            length = _vector(backbone.output).shape[-1]
        if length is None:
            raise ValueError("Give the `length` of the vectors, or a `backbone`.")
        self.heads = heads = Heads.create(
            operators or HybridOperators(forms.usual(signed=True)), length, labels
        )
        self.standardize, self.classifier, self.operators = heads.standardize, heads.dense, heads.operators
        self.backbone, self.concepts, self.distillation = backbone, concepts, distillation
        self.end_to_end = end_to_end
        given = (set_weight, symmetry_weight, collapse_weight, concept_weight, retrieval_weight)
        self.loss_factors = {k: v for k, v in zip(_WEIGHTED, given, strict=True) if v}
        # With a retrieval loss, that decides how long results are, and with no set loss nothing needs to. The
        # logits of each operation then get a free scale and shift, which leave every ranking as it is.
        self.calibration = None
        if retrieval_weight or not set_weight:
            self.calibration = self.add_weight((len(OPERATIONS), 2), "zeros", dtype="float32", autocast=False)
        names = [
            "classifier",
            "operators",
            *self.loss_factors,
            *["restraint"] * bool(self.operators.restraint),
        ]
        self.trackers = [
            keras.metrics.Mean(name, "float32") for name in ("loss", *(f"loss/{n}" for n in names))
        ]
        if tf.distribute.get_strategy().num_replicas_in_sync > 1:
            replicas.prepare(self)
        self.built = True

    def adapt(self, vectors: np.ndarray, labels: np.ndarray | Linear, centre: bool = True) -> None:
        """Starts from (n, d) vectors: finds their scale, solves the classifier, and starts the operators.

        They start from the classifier, if there is a set loss, and from any concepts.

        Args:
            labels: the vectors' labels or, in their place, a ready classifier of such vectors.
            centre: False keeps non-negative vectors so, as the paper's operators presume.
        """
        self.standardize.adapt(vectors, centre)
        features = self.heads.embed(vectors)
        if isinstance(labels, Linear):
            origin, scale = self.standardize.get_weights()
            solved = Linear(labels.kernel * scale, labels.logits(origin))
        else:
            solved = logistic.fit_tuned(features, labels)
        self.classifier.set_weights([solved.kernel, solved.bias])
        detectors = [solved] * ("set" in self.loss_factors) + ([self.concepts] if self.concepts else [])
        self.operators.adapt(features, np.hstack([features[:0].T, *(each.kernel for each in detectors)]))

    def compile(
        self,
        optimizer: Any = "adam",
        operator_optimizer: Any = None,
        run_eagerly: bool = False,
        steps_per_execution: int = 1,
    ) -> None:
        """`optimizer` trains everything, or only the classifier and the backbone if the operators have their own."""
        super().compile(
            optimizer, run_eagerly=run_eagerly, steps_per_execution=steps_per_execution, jit_compile=False
        )
        second = keras.optimizers.get(operator_optimizer)
        scaled = keras.optimizers.LossScaleOptimizer
        if second and isinstance(self.optimizer, scaled) and not isinstance(second, scaled):
            second = scaled(second)
        self.operator_optimizer = None if second is self.optimizer else second
        for each, parts in self._duties():
            each.build(self.variables_of(*parts))

    @property
    def optimizers(self) -> dict[str, Any]:
        """The optimizer of `classifier` and that of `operators`, which may be one."""
        return {"classifier": self.optimizer, "operators": self.operator_optimizer or self.optimizer}

    @property
    def metrics(self) -> list[keras.metrics.Metric]:
        return list(self.trackers)

    def variables_of(self, *parts: str) -> list[Any]:
        """The trainable variables of `classifier`, which include the backbone's, or of `operators`."""
        backbone = self.backbone.trainable_variables if self.backbone else []
        owned = {
            "classifier": self.classifier.trainable_variables + backbone,
            "operators": self.operators.trainable_variables
            + [self.calibration] * (self.calibration is not None),
        }
        return [variable for part in parts for variable in owned[part]]

    def call(self, inputs: Any, training: bool = False) -> Tensors:
        vectors = ops.cast(inputs, "float32")
        if self.backbone is not None:
            vectors = ops.cast(_vector(self.backbone(vectors, training=training)), "float32")
        features = self.standardize(vectors)
        return {"features": features, "logits": self.classifier(features)}

    def train_step(self, data: Any, train_operators: bool = True) -> Tensors:
        """Takes one step, and gives each loss's mean over the global batch."""
        replica = replicas.context()
        with tf.GradientTape() as tape:
            means = self._mean_losses(data, training=True, with_operators=train_operators)
            duties = [(each, [part for part in parts if part in means]) for each, parts in self._duties()]
            duties = [(each, parts) for each, parts in duties if self.variables_of(*parts)]
            # Neither loss reaches the other's head, so one backward pass serves both.
            total = sum(each.scale_loss(sum(means[part] for part in parts)) for each, parts in duties)
        variables = [self.variables_of(*parts) for _, parts in duties]
        for (optimizer, _), own, gradients in zip(
            duties, variables, tape.gradient(total, variables), strict=True
        ):
            if (
                isinstance(optimizer, keras.optimizers.LossScaleOptimizer)
                and replica.num_replicas_in_sync > 1
            ):
                # Keras looks for float16 overflow on one replica only, so all must see the same gradients.
                gradients = replica.all_reduce(tf.distribute.ReduceOp.MEAN, gradients)
            optimizer.apply(gradients, own)
        return self._track(means, data)

    def test_step(self, data: Any) -> Tensors:
        return self._track(self._mean_losses(data, training=False, with_operators=True), data)

    def export(self, *arguments: Any, **options: Any) -> None:
        """`keras.Model.export`, with the inputs' shape given. Keras knows it only once a model has been called."""
        shape = self.backbone.input.shape if self.backbone else (None, self.heads.length)
        super().export(*arguments, **{"input_signature": [tf.TensorSpec(shape, name="inputs")]} | options)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            **{f"{name}_weight": self.loss_factors.get(name, 0.0) for name in _WEIGHTED},
            "labels": self.classifier.units,
            "length": self.heads.length,
            "distillation": self.distillation,
            "end_to_end": self.end_to_end,
            "backbone": keras.saving.serialize_keras_object(self.backbone),
            "operators": keras.saving.serialize_keras_object(self.operators),
            "concepts": self.concepts and [self.concepts.kernel.tolist(), self.concepts.bias.tolist()],
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "LasoModel":
        made = {key: keras.saving.deserialize_keras_object(config[key]) for key in ("backbone", "operators")}
        made["concepts"] = config["concepts"] and Linear(
            *(np.array(x, np.float32) for x in config["concepts"])
        )
        return cls(**config | made)

    def get_compile_config(self) -> dict[str, Any]:
        names = (
            ("optimizer", "operator_optimizer", "run_eagerly", "steps_per_execution") if self.compiled else ()
        )
        return {name: keras.saving.serialize_keras_object(getattr(self, name)) for name in names}

    def compile_from_config(self, config: dict[str, Any]) -> None:
        self.compile(**{name: keras.saving.deserialize_keras_object(value) for name, value in config.items()})

    def _duties(self) -> list[tuple[Any, tuple[str, ...]]]:
        """Each optimizer, with the parts that it trains."""
        if self.operator_optimizer is None:
            return [(self.optimizer, ("classifier", "operators"))]
        return [(optimizer, (part,)) for part, optimizer in self.optimizers.items()]

    def _track(self, means: Tensors, data: Any) -> Tensors:
        logs = {f"loss/{name}": mean for name, mean in means.items()}
        logs["loss"] = means["classifier"] + means.get("operators", 0.0)
        logs = tf.distribute.get_replica_context().all_reduce(tf.distribute.ReduceOp.SUM, logs)
        trackers = [tracker for tracker in self.trackers if tracker.name in logs]
        for tracker in trackers:
            tracker.update_state(logs[tracker.name], sample_weight=tf.shape(data[1])[0])
        return {tracker.name: logs[tracker.name] for tracker in trackers}

    def _mean_losses(self, data: Any, training: bool, with_operators: bool) -> Tensors:
        """This replica's share of each loss's mean."""
        inputs, labels, sample_weight = keras.utils.unpack_x_y_sample_weight(data)
        if labels is None or labels.shape[1:] != (self.classifier.units,) or sample_weight is not None:
            raise ValueError(
                f"A batch must be (inputs, labels), with {self.classifier.units} labels in each row."
            )
        # All first images and then all second ones. A last row with no partner is paired with the first.
        count = tf.shape(labels)[0]
        firsts = tf.range(0, count, 2)
        order = tf.concat([firsts, (firsts + 1) % count], axis=0)
        outputs = self(tf.gather(inputs, order), training=training)
        labels = ops.cast(tf.gather(labels, order), "float32")
        each = {"classifier": 2 * cross_entropy(outputs["logits"], labels)}
        if with_operators:
            features = self._for_operators(outputs["features"], training)
            each |= self._operator_losses(features, labels, training)
            each["operators"] = each["restraint"] + sum(each[k] * v for k, v in self.loss_factors.items())
        return {name: tf.nn.compute_average_loss(values) for name, values in each.items()}

    def _for_operators(self, features: Any, training: bool) -> Any:
        """The same values. End to end, their gradient passes at the loss scale of the backbone's optimizer."""
        constant = ops.stop_gradient(features)
        if not (self.end_to_end and training):
            return constant
        backbone_scale, operator_scale = (each.scale_loss(1.0) for each in self.optimizers.values())
        return constant + (features - constant) * (backbone_scale / operator_scale)

    def _operator_losses(self, features: Any, labels: Any, training: bool) -> Tensors:
        """`features` holds all first images and then all second ones, so each pair is used in both orders."""
        weights, others, penalties = self.loss_factors, _swap_halves(features), []

        def operate(operation: str, a: Any, b: Any) -> Any:
            result = self.operators(a, b, operation=operation, training=training)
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
        expected = {op: expected_labels(op, labels, _swap_halves(labels)) for op in OPERATIONS}
        if "set" in weights:
            each["set"] = self._set_loss(features, results, expected)
        if "symmetry" in weights:
            commuting = (results["intersection"], results["union"])
            each["symmetry"] = sum(squared_error(z, _swap_halves(z)) for z in commuting)
        if "concept" in weights:
            each["concept"] = self._concept_loss(features, results)
        if "retrieval" in weights:
            each["retrieval"] = _retrieval_loss(features, labels, results, expected)
        each["restraint"] = sum(penalties) * ops.ones_like(features[:, 0])
        return each

    def _set_loss(self, features: Any, results: Tensors, expected: Tensors) -> Any:
        fixed = Linear(*(ops.stop_gradient(ops.convert_to_tensor(w)) for w in self.classifier.weights))
        p, total = ops.stop_gradient(ops.sigmoid(fixed.logits(features))), 0.0
        for operation in OPERATIONS:
            logits = self._calibrated(fixed.logits(results[operation]), operation)
            in_label_space = forms.on_probabilities(operation, p, _swap_halves(p))
            total += cross_entropy(logits, expected[operation], in_label_space, self.distillation)
        return total

    def _concept_loss(self, features: Any, results: Tensors) -> Any:
        """Each result should hold each concept as much as the operation on the sources' probabilities says."""
        assert self.concepts is not None
        p = ops.stop_gradient(ops.sigmoid(self.concepts.logits(features)))
        targets = {op: forms.on_probabilities(op, p, _swap_halves(p)) for op in OPERATIONS}
        logits = {op: self._calibrated(self.concepts.logits(results[op]), op) for op in OPERATIONS}
        return sum(ops.mean(soft_cross_entropy(logits[op], targets[op]), axis=-1) for op in OPERATIONS)

    def _calibrated(self, logits: Any, operation: str) -> Any:
        if self.calibration is None:
            return logits
        log_scale, shift = ops.unstack(self.calibration[OPERATIONS.index(operation)])
        return logits * ops.exp(10 * log_scale) + 30 * shift  # The factors suit Adam's small steps.


def _retrieval_loss(features: Any, labels: Any, results: Tensors, expected: Tensors) -> Any:
    """Retrieves from the images of the whole global batch, so that the number of devices does not matter."""
    replica, count = tf.distribute.get_replica_context(), tf.shape(features)[0]
    images, image_labels, first = features, labels, 0
    if replica.num_replicas_in_sync > 1:
        images, image_labels, counts = replica.all_gather([features, labels, count[None]], axis=0)
        first = tf.reduce_sum(counts[: replica.replica_id_in_sync_group])
    own = tf.one_hot(first + tf.range(count), tf.shape(images)[0])
    left_out = own + _swap_halves(own)
    return sum(retrieval_miss(results[op], expected[op], images, image_labels, left_out) for op in OPERATIONS)


def expected_labels(operation: str, a: Any, b: Any) -> Any:
    """`labels.combine` for tensors whose known labels may be probabilities."""
    known = ops.not_equal(a, UNKNOWN) & ops.not_equal(b, UNKNOWN)
    return ops.where(known, forms.on_probabilities(operation, a, b), combine(operation, a, b, ops))


def _vector(outputs: Any) -> Any:
    return outputs["vector"] if isinstance(outputs, dict) else outputs


def _swap_halves(tensor: Any) -> Any:
    first, second = ops.split(tensor, 2)
    return ops.concatenate([second, first])


def cross_entropy(logits: Any, labels: Any, teacher: Any = 0.0, trust: float = 0.0) -> Any:
    """Binary cross-entropy of (batch, labels) logits, summed over the labels that are known.

    The targets are the labels, moved the share `trust` of the way to the `teacher`'s probabilities.
    """
    targets = (1 - trust) * ops.relu(labels) + trust * teacher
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
        (ops.relu(x), ops.cast(ops.not_equal(x, UNKNOWN), "float32"))
        for x in (expected, ops.transpose(labels))
    )
    both = wanted @ held
    iou = both / ops.maximum(wanted @ held_known + wanted_known @ held - both, 1)
    closeness = results @ ops.transpose(images) - ops.sum(ops.square(images), axis=-1) / 2
    chances = ops.softmax(closeness / (_TEMPERATURE * results.shape[-1]) - 1e4 * left_out)
    return 1 - ops.sum(chances * iou, axis=-1)


@keras.saving.register_keras_serializable("laso_tf")
class FusedAdam(keras.optimizers.Adam):
    """The same state and formula as Keras's Adam, without its dozen passes over every variable.

    It takes dense gradients only, and has no `amsgrad`.
    """

    def build(self, variables: list[Any]) -> None:
        if self.built:
            return
        super().build(variables)
        moments = self.variables[len(self.variables) - 2 * len(variables) :]  # Two for each, in their order.
        copies = tf.distribute.get_strategy().experimental_local_results
        by_copy = {
            copy.ref(): pair
            for variable, *both in zip(variables, moments[::2], moments[1::2], strict=True)
            for copy, *pair in zip(*(copies(each.value) for each in (variable, *both)), strict=True)
        }
        self._moments_of = by_copy.__getitem__  # Not the dictionary, which Keras would try to track and save.

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        """`variable` is one device's copy."""
        first, second = self._moments_of(variable.ref())
        step = tf.cast(self.iterations + 1, variable.dtype)
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=first.handle,
            v=second.handle,
            beta1_power=self.beta_1**step,
            beta2_power=self.beta_2**step,
            lr=tf.cast(learning_rate, variable.dtype),
            beta1=self.beta_1,
            beta2=self.beta_2,
            epsilon=self.epsilon,
            grad=gradient,
        )
