"""What runs beside torch: the types, factories, assertions, audit and tracing support.

Each package imports only those before it: base, device_types, checking, auditing, tracing, creation, serialization.
"""

import sys

from typeddev._runtime.former_paths import FormerPaths

sys.meta_path.append(FormerPaths())
