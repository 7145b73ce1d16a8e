"""The Toolcrib plugin SDK. The names listed here are the public ones."""

from toolcrib._formats.bindings import check_binding
from toolcrib._formats.shape import follow_ref
from toolcrib._formats.suggest import did_you_mean
from toolcrib._formats.text import TextEncoding, detect_encoding
from toolcrib._process.fair import FairSemaphore
from toolcrib_worker._sandbox.hints import grant_for
from toolcrib_worker._sandbox.reach import check_host
from toolcrib_worker._sdk.callbacks import Elicited
from toolcrib_worker._sdk.context import Context
from toolcrib_worker._sdk.errors import ConfigError, PluginError, ToolError
from toolcrib_worker._sdk.marks import From, NetworkHost, OperatorOnly, ProviderName, ServerPath
from toolcrib_worker._sdk.network import Network
from toolcrib_worker._sdk.output import (
    Audio,
    File,
    Image,
    Link,
    Output,
    RawJson,
    Text,
    from_json,
    to_json,
)
from toolcrib_worker._sdk.setup import SetupContext
from toolcrib_worker._sdk.tool import Tool
from toolcrib_worker._sdk.toolkit import Toolkit

__all__ = [
    "Audio",
    "ConfigError",
    "Context",
    "Elicited",
    "FairSemaphore",
    "File",
    "From",
    "Image",
    "Link",
    "Network",
    "NetworkHost",
    "OperatorOnly",
    "Output",
    "PluginError",
    "ProviderName",
    "RawJson",
    "ServerPath",
    "SetupContext",
    "Text",
    "TextEncoding",
    "Tool",
    "ToolError",
    "Toolkit",
    "check_binding",
    "check_host",
    "detect_encoding",
    "did_you_mean",
    "follow_ref",
    "from_json",
    "grant_for",
    "to_json",
]
