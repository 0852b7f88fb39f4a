"""`hearank serve` as a real process on loopback, and certificates for it."""

import socket
import subprocess
import sys
from contextlib import contextmanager

from tests.support.daemons import daemon, wait_for
from tests.support.needs import free_port, program

SERVER_NAME = "hearank.hearank.svc"


@contextmanager
def serving(store_path, folder, config="", port=None):
    """Yield the port of a server with this TOML configuration."""
    port, log = port or free_port(), folder / "serve.log"
    (folder / "serve.toml").write_text(config)
    options = "--store", store_path, "--config", folder / "serve.toml", "--host", "127.0.0.1", "--port", port
    with daemon(log, sys.executable, "-m", "hearank", "serve", *options) as process:

        def listening():
            assert process.poll() is None, log.read_text()
            socket.create_connection(("127.0.0.1", port)).close()
            return True

        wait_for(listening, ignoring=ConnectionError)
        yield port


def make_certificates(folder):
    """Write ca.crt, and the certificates `tls` and `client` that it signed. Return the server's settings."""

    def make(name, *options):
        key = "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", f"{name}.key"
        command = [program("openssl"), "req", "-x509", *key, "-out", f"{name}.crt", "-subj", f"/CN={name}", *options]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)

    signed = "-CA", "ca.crt", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"
    make("ca", "-addext", "keyUsage=keyCertSign")
    make("tls", *signed, "-addext", f"subjectAltName=DNS:{SERVER_NAME},IP:127.0.0.1")
    make("client", *signed)
    return '[serve]\ntls_cert_file = "tls.crt"\ntls_key_file = "tls.key"\nclient_ca_file = "ca.crt"\n'
