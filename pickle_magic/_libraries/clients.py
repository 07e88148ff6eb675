"""HTTP, cloud and language-model clients."""

from dataclasses import replace

from pickle_magic._libraries.base import TypeAdvice
from pickle_magic._libraries.shared_advice import (
    NETWORK_CLIENT,
)

ENTRIES = [
    replace(
        NETWORK_CLIENT,
        types="botocore.client.BaseClient boto3.* google.cloud.*Client httpx*Client aiohttp.*ClientSession "
        "urllib3.*Pool* http.client.HTTPConnection openai.*Client anthropic.*Client grpc.*Channel kafka.* "
        "paramiko.* ssl.SSLContext",
    ),
    TypeAdvice(
        "_socket.socket socket.socket zmq.*Socket",
        "a socket",
        "a socket is valid only in the process that opened it",
        make="connect",
        send="the address",
    ),
]
