"""Stops an install on a platform that lacks wheels, with the reason. The package is described in pyproject.toml.

pip runs this before it downloads any dependency. Otherwise it would name some missing version, and no cause.
"""

import platform
import sys
import sysconfig


def refusal(system: str, machine: str, python_build: str, macos: str) -> str | None:
    if system == "darwin":
        if machine != "arm64":
            return (
                "TensorFlow and ONNX Runtime no longer have wheels for Intel Macs. Use a Linux container there. "
                "On Apple silicon, this Python runs under Rosetta: install one for arm64."
            )
        if int(macos.split(".")[0]) < 14:
            return f"ONNX Runtime and PyAV need macOS 14 or later, and this is {macos}."
    elif system == "win32":
        if python_build != "win-amd64":
            return f"TensorFlow has no wheel for {python_build}. Install the x86-64 build of Python."
    elif system != "linux" or machine not in ("x86_64", "aarch64"):
        return f"TensorFlow has no wheel for {python_build}. Use 64-bit Linux on x86 or ARM."
    return None


if __name__ == "__main__":
    import setuptools

    if reason := refusal(sys.platform, platform.machine(), sysconfig.get_platform(), platform.mac_ver()[0]):
        sys.exit(f"laso cannot be installed here. {reason} See docs/platforms.md.")
    setuptools.setup()
