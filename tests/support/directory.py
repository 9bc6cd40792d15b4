"""A real OpenLDAP server on loopback."""

import socket
import subprocess
from pathlib import Path
from typing import Self

from support.certificates import Authority
from support.server import free_port, wait_until

SUFFIX = "dc=skep,dc=test"
PEOPLE, GROUPS = f"ou=people,{SUFFIX}", f"ou=groups,{SUFFIX}"
READER = f"uid=reader,{SUFFIX}"

# bind_anon_dn makes it take a name with an empty password, as Active Directory does.
CONFIGURATION = """\
include /etc/ldap/schema/core.schema
include /etc/ldap/schema/cosine.schema
include /etc/ldap/schema/nis.schema
moduleload back_mdb
allow bind_anon_dn
security tls=1
TLSCertificateFile {certificate}
TLSCertificateKeyFile {key}
database mdb
suffix {suffix}
directory {directory}
access to attrs=userPassword by anonymous auth
access to * by * read
"""


def password(user: str) -> str:
    return f"{user}-s3cret"


def _account(dn: str, user: str, description: str = "staff") -> str:
    classes = "objectClass: account\nobjectClass: simpleSecurityObject"
    return f"dn: {dn}\n{classes}\nuid: {user}\nuserPassword: {password(user)}\ndescription: {description}"


ENTRIES = [
    f"dn: {SUFFIX}\nobjectClass: domain\ndc: skep",
    f"dn: {PEOPLE}\nobjectClass: organizationalUnit\nou: people",
    f"dn: ou=remote,{PEOPLE}\nobjectClass: organizationalUnit\nou: remote",
    f"dn: {GROUPS}\nobjectClass: organizationalUnit\nou: groups",
    _account(READER, "reader"),
    _account(f"uid=alice,{PEOPLE}", "alice"),
    _account(f"uid=bob,{PEOPLE}", "bob"),
    _account(f"uid=carol,ou=remote,{PEOPLE}", "carol"),
    _account(f"uid=dave,{PEOPLE}", "dave", "retired"),
    _account(rf"uid=o\2Cneil(*),{PEOPLE}", "o,neil(*)"),
    f"dn: cn=analysts,{GROUPS}\nobjectClass: groupOfNames\ncn: analysts\nmember: uid=bob,{PEOPLE}",
    f"dn: cn=auditors,{GROUPS}\nobjectClass: posixGroup\ncn: auditors\ngidNumber: 7\nmemberUid: carol",
]


class Directory:
    """slapd with `ENTRIES`, at `ldaps_url` and, for StartTLS, at `ldap_url`. Use it as a context manager."""

    def __init__(self, directory: Path, authority: Authority) -> None:
        self._configuration = directory / "slapd.conf"
        self._ports = free_port(), free_port()
        self.ldaps_url, self.ldap_url = (
            f"ldaps://127.0.0.1:{self._ports[0]}",
            f"ldap://127.0.0.1:{self._ports[1]}",
        )
        certificate, key = authority.issue("slapd")
        settings = CONFIGURATION.format(certificate=certificate, key=key, suffix=SUFFIX, directory=directory)
        self._configuration.write_text(settings)
        subprocess.run(
            ["/usr/sbin/slapadd", "-f", self._configuration],
            input="\n\n".join(ENTRIES) + "\n",
            text=True,
            check=True,
        )
        self.reader_password_file = directory / "reader-password"
        self.reader_password_file.write_text(password("reader") + "\n")

    def _listens(self) -> bool:
        assert self._process.poll() is None, "slapd has ended"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self._ports[1])) == 0

    def __enter__(self) -> Self:
        urls = f"{self.ldaps_url} {self.ldap_url}"
        self._process = subprocess.Popen(
            ["/usr/sbin/slapd", "-d", "0", "-f", self._configuration, "-h", urls]
        )
        wait_until(self._listens, "slapd to start")
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()
