/* Every routine, written once over the vectors of the file that includes this. */
#include "activations.h"
#include "arena.h"
#include "products.h"
#include "tile.h"
#include "values.h"

/* Stages and nodes. */
#include "affine.h"
#include "boxes.h"
#include "columns.h"
#include "convolution.h"
#include "radial.h"
#include "scaling.h"
#include "signal_filters.h"

#include "parts.h"
#include "readout.h"
#include "workspace.h"

#include "network.h"
#if SRELM_BITS == 32
#include "bytes.h"
#endif
#if defined(HAS_GRAM)
#include "gram.h"
#endif

const srelm_routines SRELM_ROUTINES = {
    .panel_width = PANEL,
    .run = run,
#if SRELM_BITS == 32
    .to_bytes = to_bytes,
    .bytes_times = bytes_times,
    .times_bytes = times_bytes,
#endif
#if defined(HAS_GRAM)
    .gram_depth = GRAM_DEPTH,
    .gram_pack = gram_pack,
    .gram_add = gram_add,
#endif
};
