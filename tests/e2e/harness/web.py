"""Certificates, passwords and web config files for the tests of the transport."""

import base64
import datetime
import http.client
import ipaddress
import json
import signal
import ssl

import bcrypt
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from . import wait_for
from .exporter import Exporter, Reply

ROUTES = ["/metrics", "/api/v1/metrics", "/summary", "/api/v1/status", "/api/v1/hotspots", "/",
          "/-/healthy", "/-/ready", "/no-such-route"]
LOOPBACK = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
FOR_SERVERS = ExtendedKeyUsageOID.SERVER_AUTH
FOR_CLIENTS = ExtendedKeyUsageOID.CLIENT_AUTH


class Identity:
    """A key and its certificate in `folder`. Without a `usage` it is a CA."""

    def __init__(self, folder, name, issuer=None, usage=None, names=(LOOPBACK,), days=90,
                 use_rsa=False, key=None, extensions=()):
        self.key = key or (rsa.generate_private_key(65537, 2048) if use_rsa
                           else ec.generate_private_key(ec.SECP256R1()))
        self.subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
        signer = issuer or self
        now = datetime.datetime.now(datetime.timezone.utc)
        builder = x509.CertificateBuilder(
            signer.subject, self.subject, self.key.public_key(), x509.random_serial_number()
        ).not_valid_before(now - datetime.timedelta(9)).not_valid_after(
            now + datetime.timedelta(days)
        ).add_extension(x509.BasicConstraints(not usage, None), True)
        builder = builder.add_extension(
            x509.SubjectKeyIdentifier.from_public_key(self.key.public_key()), False
        ).add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.key.public_key()), False)
        if usage:
            builder = builder.add_extension(x509.ExtendedKeyUsage([usage]), False)
            builder = builder.add_extension(x509.SubjectAlternativeName(names), False)
        for extension in extensions:
            builder = builder.add_extension(extension, True)
        self.certificate = builder.sign(signer.key, hashes.SHA256())

        pem = serialization.Encoding.PEM
        self.chain = self.certificate.public_bytes(pem) + (issuer.chain if issuer else b"")
        stem = folder / f"{name}-{self.certificate.serial_number % 10**9}"
        self.cert_file, self.key_file = stem.with_suffix(".crt"), stem.with_suffix(".key")
        self.cert_file.write_bytes(self.chain)
        self.key_file.write_bytes(self.key.private_bytes(
            pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))

    def files(self):
        return {"cert_file": str(self.cert_file), "key_file": str(self.key_file)}


def trusting(authority, identity=None):
    context = ssl.create_default_context(cafile=authority.cert_file)
    if identity:
        context.load_cert_chain(identity.cert_file, identity.key_file)
    return context


def hashed(password, cost=4):
    return bcrypt.hashpw(password.encode(), bcrypt.gensalt(cost)).decode()


def login(user, password):
    return {"Authorization": "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()}


def ask(connection, path="/-/healthy", headers=None, method="GET"):
    connection.request(method, path, headers=headers or {})
    reply = connection.getresponse()
    return Reply(reply.status, reply.headers, reply.read())


class WebExporter(Exporter):
    """An exporter with a web config, given as bytes or as the data to write, or already there."""

    def __init__(self, folder, config, *flags, **options):
        self.file = folder / "web.yml"
        if config is not None:
            self.write(config)
        super().__init__(f"--web.config.file={self.file}", *flags, ready=False, **options)

    def write(self, config):
        draft = self.file.with_suffix(".new")
        draft.write_bytes(config if isinstance(config, bytes) else json.dumps(config).encode())
        draft.replace(self.file)

    def reload(self, config, until):
        self.write(config)
        self.process.send_signal(signal.SIGHUP)
        wait_for(until, "the reload", pause=0.02)

    def connect(self, context=None):
        if context:
            return http.client.HTTPSConnection("127.0.0.1", self.port, context=context, timeout=60)
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)

    def status(self, context=None, path="/-/healthy", headers=None):
        """The status of one request, or None if the server refuses the connection."""
        connection = self.connect(context)
        try:
            return ask(connection, path, headers).status
        except (ssl.SSLError, ConnectionError):
            return None
        finally:
            connection.close()
