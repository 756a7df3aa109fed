/* Stands in for NVIDIA's management library: a T4, then two A100s, whose files are numbered the other way round.
 * With -DMIG, the last card is cut into two instances. A handle is a place in `devices`. */
#include <stdio.h>
#include <string.h>

enum { SUCCESS = 0, NOT_FOUND = 6, CARDS = 3 };

struct device { const char *name, *uuid; unsigned instance; };
struct address { char legacy[16]; unsigned domain, bus, device, ids[2]; char text[32]; };

static struct device devices[] = {
    {"Tesla T4", "GPU-0"},
    {"NVIDIA A100-PCIE-40GB", "GPU-1"},
    {"NVIDIA A100-PCIE-40GB", "GPU-2"},
    {"NVIDIA A100-PCIE-40GB MIG 3g.20gb", "MIG-a", 1},
    {"NVIDIA A100-PCIE-40GB MIG 1g.5gb", "MIG-b", 9},
};

#define GIVE(place, value) (*(place) = (value), SUCCESS)

int nvmlInit_v2(void) { return SUCCESS; }
int nvmlShutdown(void) { return SUCCESS; }
int nvmlDeviceGetCount_v2(unsigned *count) { return GIVE(count, CARDS); }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, struct device **found) { return GIVE(found, devices + index); }
int nvmlDeviceGetMinorNumber(struct device *own, unsigned *minor) { return GIVE(minor, CARDS - 1 - (own - devices)); }
int nvmlDeviceGetName(struct device *own, char *text, unsigned size) { return snprintf(text, size, "%s", own->name) < 0; }
int nvmlDeviceGetUUID(struct device *own, char *text, unsigned size) { return snprintf(text, size, "%s", own->uuid) < 0; }

int nvmlDeviceGetPciInfo_v3(struct device *own, struct address *address) {
    memset(address, 0, sizeof *address);
    address->domain = 0xfff0;
    return GIVE(&address->bus, own - devices);
}

#ifdef MIG
int nvmlDeviceGetMigMode(struct device *own, unsigned *now, unsigned *next) { return GIVE(now, *next = own == devices + 2); }
int nvmlDeviceGetMaxMigDeviceCount(struct device *own, unsigned *count) { return GIVE(count, 7); }
int nvmlDeviceGetGpuInstanceId(struct device *own, unsigned *id) { return GIVE(id, own->instance); }
int nvmlDeviceGetComputeInstanceId(struct device *own, unsigned *id) { return GIVE(id, 0); }

/* Places that hold no instance lie between those that do. */
int nvmlDeviceGetMigDeviceHandleByIndex(struct device *own, unsigned index, struct device **found) {
    return index == 0 || index == 2 ? GIVE(found, devices + CARDS + index / 2) : NOT_FOUND;
}
#endif
