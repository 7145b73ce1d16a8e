"""Plugins as installed packages."""


def code(name, *, tool="ping", answer="'pong'", options=""):
    return (
        "from toolcrib_worker import Toolkit\n"
        f"{name} = Toolkit({name!r}, {options})\n"
        f"{name}.tool(side_effects='none', name={tool!r})(lambda: {answer})\n"
    )


def manifest(name, **fields):
    fields = {"name": name, "api_version": 1, "namespaces": [name]} | fields
    return "".join(f"{key} = {value!r}\n" for key, value in fields.items() if value is not None)


def install(folder, name, source, manifest_text):
    """What pip would leave of a distribution `NAME-dist` with the package `NAME_pkg`."""
    metadata, package = folder / f"{name}_dist-1.2.dist-info", folder / f"{name}_pkg"
    metadata.mkdir()
    (metadata / "METADATA").write_text(f"Name: {name}-dist\nVersion: 1.2\n")
    (metadata / "entry_points.txt").write_text(f"[toolcrib.plugins]\n{name} = {package.name}\n")
    if source is not None:
        package.mkdir()
        (package / "__init__.py").write_text(source)
    if manifest_text is not None:
        (package / "toolcrib-plugin.toml").write_text(manifest_text)
