"""Prefect's blocks: secrets, and ways to notify."""

from gpulake.base.errors import GpulakeError, UsageError
from gpulake.tasks.engine.api import connected


def read_secret(name: str) -> object:
    with connected() as client:
        from prefect.exceptions import ObjectNotFound

        try:
            return client.read_block_document_by_name(name, "secret", include_secrets=True).data["value"]
        except ObjectNotFound:
            raise UsageError(
                f'Prefect has no Secret block "{name}". Create it under Blocks in its UI, or correct the name.'
            ) from None


def save_secret(name: str, value: object) -> None:
    with connected():
        from prefect.blocks.system import Secret

        Secret(value=value).save(name, overwrite=True)


def notify_through_block(slug: str, subject: str, body: str) -> None:
    """`slug` is TYPE/NAME."""
    with connected():
        from prefect.blocks.abstract import NotificationBlock
        from prefect.blocks.core import Block

        try:
            block = Block.load(slug)
            if not isinstance(block, NotificationBlock):
                raise TypeError("it is not a notification block")
            with block.raise_on_failure():
                block.notify(body, subject)  # type: ignore[unused-coroutine]
        except Exception as error:  # A block can be anyone's code.
            raise GpulakeError(f'The block "{slug}" did not notify: {error}. Check it in Prefect\'s UI.') from None
