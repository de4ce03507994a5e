import tensorflow as tf

# Two logical CPUs stand in for two GPUs. They must be declared before TensorFlow runs anything.
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
