"""Names that Python 3 dropped, and what stands for each."""

BUILTINS = {
    "xrange": "range",
    "unicode": "str",
    "basestring": "str",
    "unichr": "chr",
    "raw_input": "input",
    "long": "int",
    "file": "open",
    "StandardError": "Exception",
    "reduce": "functools.reduce",
    "reload": "importlib.reload",
}
# A star import may well bring one of these, with another meaning.
COMMON_WORDS = {"long", "file", "reduce", "reload"}

METHODS = {
    "iteritems": "items",
    "iterkeys": "keys",
    "itervalues": "values",
    "viewitems": "items",
    "viewkeys": "keys",
    "viewvalues": "values",
    "has_key": "__contains__",
}

MODULES = {
    "cPickle": "pickle",
    "Queue": "queue",
    "ConfigParser": "configparser",
    "SocketServer": "socketserver",
    "Tkinter": "tkinter",
    "StringIO": "io",
    "cStringIO": "io",
    "__builtin__": "builtins",
    "copy_reg": "copyreg",
    "httplib": "http.client",
    "urlparse": "urllib.parse",
}
