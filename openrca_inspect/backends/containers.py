"""What the back ends that run our image have in common."""

from contextlib import suppress

from inspect_ai.util import SandboxEnvironment

from openrca_inspect.attempts import Reach, reaching
from openrca_inspect.backends.image import Image, sandbox_image
from openrca_inspect.backends.interface import Backend, Kernel, SandboxFault
from openrca_inspect.backends.settings import COLUMNAR_DIR
from openrca_inspect.runtime.protocol import CLIENT


class ContainerBackend(Backend):
    @property
    def image(self) -> Image:
        settings = self.settings
        return sandbox_image(settings.base_image, settings.toolkit, settings.coding_agents)

    @property
    def image_name(self) -> str:
        return self.image.name

    def provenance(self) -> dict[str, object]:
        return {"image": self.image_name, "base_image": self.image.base}

    def kernel(self, sizes: dict[str, int], copy_sizes: dict[str, int]) -> Kernel:
        """It is the container's first process, so there is nothing to start."""
        copies = {f"{COLUMNAR_DIR}/{path}": size for path, size in copy_sizes.items()}
        return Kernel(list(CLIENT), self.settings.data_dir, sizes | copies)

    async def explain_silence(self, sandbox: SandboxEnvironment) -> None:
        try:
            with suppress(ConnectionError):
                await sandbox.connection()
        except NotImplementedError:
            replaced = SandboxFault(
                "Inspect's --sandbox flag replaced this task's sandbox. "
                "Use -T sandbox=local or -T sandbox=k8s instead."
            )
            raise reaching(Reach.RUN, replaced) from None
