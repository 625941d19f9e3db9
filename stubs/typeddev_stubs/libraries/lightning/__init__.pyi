from lightning.fabric import Fabric as Fabric
