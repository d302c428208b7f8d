"""A mod's files as NTT gives them: a cache, filled a frame after it is asked for."""


class Disk:
    """One mod's folder.

    Attributes:
        reads_at: "request" or "completion". NTT's documents do not say when a load reads the disk.
        wait: the frames that a load takes; more than 1 online.
        cache: by name, the text of each loaded file, or None if there is no such file.
        tears: whether the next saves leave half a file, as a reader may meet. `mend` ends them.
        locked: names that another program holds, so that reading and saving them fails.
    """

    def __init__(self, folder, reads_at="request"):
        self.folder, self.reads_at, self.wait = folder, reads_at, 1
        self.cache, self.tears, self.locked = {}, False, set()
        self._loading, self._torn = {}, {}

    def functions(self):
        return {
            "file_exists": lambda name: self.cache.get(name) is not None,
            "file_load": self._load,
            "file_loaded": lambda name: name in self.cache,
            "file_unload": lambda name: self.cache.pop(name, None),
            "string_load": self.cache.get,
            "string_save": self._save,
        }

    def between_frames(self):
        for name, (frames, text) in list(self._loading.items()):
            self._loading[name] = frames - 1, text
            if frames == 1:
                del self._loading[name]
                self.cache[name] = text if self.reads_at == "request" else self._read(name)

    def mend(self):
        while self._torn:
            name, content = self._torn.popitem()
            (self.folder / name).write_bytes(content)

    def _load(self, name):
        if name not in self.cache:
            self._loading.setdefault(name, (self.wait, self._read(name)))
        return self.wait

    def _read(self, name):
        try:
            return None if name in self.locked else (self.folder / name).read_bytes().decode()
        except OSError:
            return None

    def _save(self, text, name):
        self.cache[name], content = text, text.encode("utf-8")
        self._torn.pop(name, None)
        if self.tears:
            self._torn[name], content = content, content[: len(content) // 2]
        if name not in self.locked:
            self.folder.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_bytes(content)
