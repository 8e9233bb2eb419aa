/* Every routine, written once over the vectors of the file that includes this. */
#include "activations.h"
#include "affine.h"
#include "input.h"

#include "convolution.h"
#include "readout.h"

#include "network.h"
#if SRELM_BITS == 32
#include "gram.h"
#endif

const srelm_routines SRELM_ROUTINES = {
    .panel_width = PANEL,
    .run = run,
#if SRELM_BITS == 32
    .to_bytes = to_bytes,
#endif
#if defined(HAS_GRAM)
    .gram_depth = GRAM_DEPTH,
    .gram_pack = gram_pack,
    .gram_add = gram_add,
#endif
};
