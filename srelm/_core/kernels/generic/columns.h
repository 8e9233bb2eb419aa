/* Nodes that each read one input: activation(gain * u[column] + bias). */

static void apply_columns(const srelm_columns *nodes, const tile *rows, ptrdiff_t first,
                          ptrdiff_t last) {
    const real *gain = nodes->gain, *bias = nodes->bias;
    const real floor = activation_floor(nodes->activation);
    for (int r = 0; r < rows->height; r++) {
        const real *u = (const real *)(rows->u + r * rows->u_stride);
        real *h = rows->h + r * rows->h_stride;
        for (ptrdiff_t node = first; node < last; node++) {
            const real a = gain[node] * u[nodes->columns[node]] + bias[node];
            h[node - first] = a < floor ? floor : a;
        }
        activate(nodes->activation, h, last - first);
    }
}
