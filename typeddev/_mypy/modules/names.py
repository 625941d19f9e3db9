"""The full names under which mypy knows torch's classes."""

MODULE = "torch.nn.modules.module.Module"
TENSOR = "torch._tensor.Tensor"
PARAMETER = "torch.nn.parameter.Parameter"
IDENTITY = "torch.nn.modules.linear.Identity"

SEQUENTIAL = "torch.nn.modules.container.Sequential"
MODULE_LIST = "torch.nn.modules.container.ModuleList"
MODULE_DICT = "torch.nn.modules.container.ModuleDict"
PARAMETER_LIST = "torch.nn.modules.container.ParameterList"
PARAMETER_DICT = "torch.nn.modules.container.ParameterDict"
CONTAINERS = (SEQUENTIAL, MODULE_LIST, MODULE_DICT, PARAMETER_LIST, PARAMETER_DICT)
DICTS = (MODULE_DICT, PARAMETER_DICT)
OF_PARAMETERS = (PARAMETER_LIST, PARAMETER_DICT)
