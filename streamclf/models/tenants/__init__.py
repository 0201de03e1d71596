"""One model for many tenants, each of which corrects it to its own taste.

`routing` decides whose labels teach the shared model, from what `standing` keeps of each tenant.
`correction` is the part that is a tenant's own, and `answering` puts the two together.
"""

from streamclf.models.tenants.model import TenantModel

__all__ = ["TenantModel"]
