from types import SimpleNamespace

import trustme


def certificates(folder):
    """A new authority, with a server's and a client's certificate, as PEM files."""
    folder.mkdir()
    files, authority = SimpleNamespace(ca=folder / "ca.pem"), trustme.CA()
    authority.cert_pem.write_to_path(files.ca)
    for side, names in (("server", ["localhost", "127.0.0.1"]), ("client", ["trainer"])):
        issued = authority.issue_cert(*names)
        for part, pem in (("cert", issued.cert_chain_pems[0]), ("key", issued.private_key_pem)):
            setattr(files, f"{side}_{part}", folder / f"{side}-{part}.pem")
            pem.write_to_path(folder / f"{side}-{part}.pem")
    files.flags = ["--tls-cert", files.server_cert, "--tls-key", files.server_key]
    return files
