from torchvision.ops import batched_nms as batched_nms
from torchvision.ops import box_iou as box_iou
from torchvision.ops import nms as nms
