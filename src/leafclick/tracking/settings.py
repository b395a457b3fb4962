"""The `tracking` section of params.yaml. Reading it does not import MLflow."""

from pydantic import Field, NonNegativeFloat

from leafclick.schema import Frozen


class TrackingConfig(Frozen, frozen=True):
    # The default is the name under which projects without this section have their versions.
    model_name: str = Field("leafclick", pattern=r"^\w[\w.\-]*$", max_length=200)
    max_calibration_error: NonNegativeFloat = 0.1
    max_loss_increase: NonNegativeFloat = 0.005
